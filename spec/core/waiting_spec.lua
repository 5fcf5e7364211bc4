-- The rules of waiting and cancelling, run against every kind of operation.
--
-- Each file in spec/support/waits returns a table of kinds by name. A kind is a function that sets up one use of the
-- operation, and returns:
--   call([callback])   makes the waiting call, and returns its results
--   check(...)         asserts that those results, and the call's effects, are right
--   release()          optional: brings the result about, for a call that would otherwise wait for good
--   check_unstarted()  optional: asserts that the call has had no effect
--   close()            optional: ends the use
--   takes_callback     whether the call has a callback form
--   is_ready           whether the result is there as soon as the call is made, so that nothing is left to cancel
--   consumes           whether a result is given only once, as that of a read is
local lfs = require "lfs"
local loop = require "spec.support.loop"
local script = require "spec.support.script"
local tide = require "tide"
local fs = require "tide.fs"

local function all_kinds()
  local kinds = {}
  for file in lfs.dir("spec/support/waits") do
    local module = file:match("^(.+)%.lua$")
    for name, prepare in pairs(module and require("spec.support.waits." .. module) or {}) do
      kinds[#kinds + 1] = { name = name, prepare = prepare }
    end
  end
  table.sort(kinds, function(a, b) return a.name < b.name end)
  return kinds
end

-- Makes the call, sees to it that the result comes, and checks that.
local function complete(case)
  if case.release then
    tide.set_immediate(case.release)
  end
  case.check(case.call())
end

local function check_unstarted(case)
  tide.run()
  if case.check_unstarted then
    case.check_unstarted()
  end
end

local rules = {}

local function rule(name, test)
  rules[#rules + 1] = { name = name, test = test, applies = function() return true end }
end

local function rule_if(field, name, test)
  rules[#rules + 1] = { name = name, test = test, applies = function(case) return case[field] end }
end

local function rule_unless(field, name, test)
  rules[#rules + 1] = { name = name, test = test, applies = function(case) return not case[field] end }
end

-- Each calls `fn` from a place that may wait.
local places = {
  ["a task"] = tide.spawn,
  ["the top level"] = function(fn) fn() end,
  ["a timer's callback"] = function(fn) tide.set_timeout(1, fn) end,
  ["a tick"] = tide.next_tick,
  ["a listener"] = function(fn) tide.emitter():on("event", fn):emit("event") end,
  ["a promise handler"] = function(fn) tide.resolve():next(fn) end,
  ["a tide.wrap iterator"] = function(fn) tide.spawn(tide.wrap(fn)) end,
}
for place, enter in pairs(places) do
  rule("gives its result to " .. place .. ", which goes on as a microtask", function(case)
    local log, seen = loop.log()
    enter(function()
      tide.queue_microtask(log, "suspended")
      complete(case)
      tide.next_tick(log, "tick")
      tide.queue_microtask(log, "microtask")
    end)
    tide.run()
    assert.same({ "suspended", "microtask", "tick" }, seen)
  end)
end

-- Each calls `fn` from a place where a task cannot be suspended.
local barriers = {
  ["coroutine.wrap"] = function(fn) coroutine.wrap(fn)() end,
  ["table.sort"] = function(fn) table.sort({ 1, 2 }, fn) end,
  gsub = function(fn) string.gsub("x", "x", fn) end,
  require = function(fn)
    package.preload["waiting.module"] = fn
    local _ <close> = loop.guard(rawset, package.preload, "waiting.module", nil)
    require "waiting.module"
  end,
}
rule("raises ENOWAIT where a task cannot be suspended, before it starts anything", function(case)
  for name, enter in pairs(barriers) do
    tide.run(function()
      local err = loop.raises("ENOWAIT", enter, function() case.call() end)
      loop.assert_mentions(name == "coroutine.wrap" and "tide.wrap" or "tide.spawn", err.message)
    end)
  end
  check_unstarted(case)
  complete(case)
end)

rule("is listed as active, with its line, and survives a collection", function(case)
  local log, seen = loop.log()
  tide.spawn(function()
    case.check(case.call())
    log("done")
  end)
  local entry = tide.active()[1]
  assert.equal("string", type(entry.kind))
  assert.matches("^[./]*spec/.*%.lua:%d+$", entry.where)
  collectgarbage()
  if case.release then
    case.release()
  end
  tide.run()
  assert.same({ "done" }, seen)
end)

-- A task that makes the call, and the list that gets the code of its error and then the word "closed".
local function guarded_task(case)
  local log, seen = loop.log()
  return tide.spawn(function()
    local _ <close> = loop.guard(log, "closed")
    local err = loop.failure(case.call)
    log(err.code)
    error(err)
  end), seen
end

rule_unless("is_ready", "raises ECANCELED when its task is cancelled", function(case)
  local task, seen = guarded_task(case)
  task:cancel()
  assert.same({}, seen)
  loop.raises("ECANCELED", task.await, task)
  assert.same({ "ECANCELED", "closed" }, seen)
  if case.release then
    case.release()
  end
  tide.run()
end)

for failing, enter in pairs({ ["its scope"] = tide.scope, ["the main task"] = tide.run }) do
  rule_unless("is_ready", "raises ECANCELED when " .. failing .. " fails", function(case)
    local seen
    assert.equal(1, loop.failure(enter, function()
      seen = select(2, guarded_task(case))
      error(1)
    end))
    assert.same({ "ECANCELED", "closed" }, seen)
    tide.run()
  end)
end

rule("is refused in a cancelled task, each time after a turn, and starts nothing", function(case)
  loop.in_cancelled_task(function()
    for _ = 1, 2 do
      local log, seen = loop.log()
      tide.set_immediate(log, "turn")
      loop.raises("ECANCELED", case.call)
      assert.same({ "turn" }, seen)
    end
  end)
  check_unstarted(case)
end)

rule("is refused at the top level of a failed loop, and starts nothing", function(case)
  tide.set_immediate(error, 1)
  loop.raises("EUNHANDLED", loop.idle)
  loop.raises("EUNHANDLED", case.call)
  loop.raises("EUNHANDLED", tide.run)
  check_unstarted(case)
end)

rule("works inside a shield in a cancelled task", function(case)
  loop.in_cancelled_task(function() tide.shield(complete, case) end)
end)

rule("is not stopped inside a shield", function(case)
  local task = tide.spawn(tide.shield, complete, case)
  task:cancel()
  task:await()
end)

rule_if("release", "returns a result that arrived before the cancellation", function(case)
  local task = tide.spawn(case.call)
  case.release()
  task:cancel()
  case.check(task:await())
end)

rule_if("is_ready", "returns its result though its task is cancelled before it resumes", function(case)
  local task = tide.spawn(case.call)
  task:cancel()
  case.check(task:await())
end)

rule_if("release", "is ended by a timeout", function(case)
  loop.raises("ETIMEDOUT", tide.timeout, 2, case.call)
end)

rule_if("consumes", "consumes nothing when it is cancelled after its work is done", function(case)
  local task = tide.spawn(case.call)
  loop.spin(10)
  task:cancel()
  if pcall(task.await, task) then
    case.check(task:await())
  else
    complete(case)
  end
end)

-- Makes the call with a callback. Returns the request, and the list that gets the arguments of each call back.
local function request_of(case)
  local log, calls = loop.log()
  local request = case.call(function(...)
    tide.sleep(1)
    log(table.pack(...))
  end)
  return request, calls
end

local function check_called_back(case, calls)
  tide.run()
  assert.equal(1, #calls)
  assert.is_nil(calls[1][1])
  case.check(table.unpack(calls[1], 2, calls[1].n))
end

rule_if("takes_callback", "returns a request, and later calls back once", function(case)
  local returned, calls = false, {}
  local request = case.call(function(...)
    assert.is_true(returned)
    calls[#calls + 1] = table.pack(...)
  end)
  returned = true
  assert.equal("userdata", type(request))
  check_called_back(case, calls)
  request:cancel()
  tide.run()
  assert.equal(1, #calls)
end)

rule_if("takes_callback", "calls back though its request was dropped, and the callback may wait", function(case)
  local calls = select(2, request_of(case))
  collectgarbage()
  check_called_back(case, calls)
end)

rule_if("takes_callback", "calls back for a task that is cancelled, and cannot be suspended", function(case)
  local _, calls = loop.in_cancelled_task(function() return coroutine.wrap(request_of)(case) end)
  check_called_back(case, calls)
end)

for when, delay in pairs({ ["at once"] = 0, ["when its work is done"] = 10 }) do
  rule_if("takes_callback", "calls back once with ECANCELED if its request is cancelled " .. when, function(case)
    local request, calls = request_of(case)
    loop.spin(delay)
    request:cancel()
    request:cancel()
    tide.run()
    assert.equal(1, #calls)
    loop.assert_code("ECANCELED", calls[1][1])
  end)
end

local function use(kind, fn)
  local case = kind.prepare()
  local _ <close> = case.close and loop.guard(case.close)
  return fn(case)
end

for _, kind in ipairs(all_kinds()) do
  describe(kind.name, function()
    local sample = use(kind, function(case) return case end)
    for _, each in ipairs(rules) do
      if each.applies(sample) then
        it(each.name, function() use(kind, each.test) end)
      end
    end
  end)
end

describe("closing, unlike other waits,", function()
  it("works in a cancelled task", function()
    local path = script.temp_dir() .. "/file"
    local file = fs.open(path, "w")
    file:write("kept")
    loop.in_cancelled_task(function() file:close() end)
    loop.raises("EBADF", file.write, file, "more")
    assert.equal("kept", fs.read_file(path))
  end)
end)
