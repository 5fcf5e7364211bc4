-- Every order and step count here is what Node 26 gives for the same program as a CommonJS script.
local loop = require "spec.support.loop"
local tide = require "tide"
local fs = require "tide.fs"

local tick, microtask, immediate, timeout = tide.next_tick, tide.queue_microtask, tide.set_immediate, tide.set_timeout

-- Makes sure that a 1 ms timer is due.
local function spin()
  loop.spin(3)
end

local function with_followers(log, name)
  log(name)
  microtask(log, name .. "-microtask")
  tick(log, name .. "-tick")
end

local programs = {}

local function program(rule, expected, main)
  programs[#programs + 1] = { rule = rule, expected = expected, main = main }
end

program("runs the script, ticks, microtasks, timers, immediates", "script tick microtask timeout immediate",
  function(log)
    timeout(1, log, "timeout")
    immediate(log, "immediate")
    microtask(log, "microtask")
    tick(log, "tick")
    spin()
    log("script")
  end)

program("runs all ticks, new ones too, before any microtask", "t1 t2 t3 m1 m2", function(log)
  microtask(log, "m1")
  tick(function()
    log("t1")
    microtask(log, "m2")
    tick(log, "t3")
  end)
  tick(log, "t2")
end)

program("runs all microtasks, new ones too, before the ticks that they queue", "m1 m2 m3 t1 m4", function(log)
  microtask(function()
    log("m1")
    tick(function()
      log("t1")
      microtask(log, "m4")
    end)
    microtask(log, "m3")
  end)
  microtask(log, "m2")
end)

program("keeps handlers, microtasks and resumed tasks in one queue", "start script handler microtask task last",
  function(log)
    tide.resolve("handler"):next(log)
    microtask(log, "microtask")
    tide.spawn(function()
      log("start")
      log(tide.resolve("task"):await())
    end)
    microtask(log, "last")
    log("script")
  end)

program("drains both queues after each timer", "a a-tick a-microtask b b-tick b-microtask", function(log)
  timeout(1, with_followers, log, "a")
  timeout(1, with_followers, log, "b")
  spin()
end)

program("drains both queues after each immediate", "a a-tick a-microtask b b-tick b-microtask", function(log)
  immediate(with_followers, log, "a")
  immediate(with_followers, log, "b")
end)

program("drains both queues after each I/O callback", "io io-tick io-microtask io io-tick io-microtask", function(log)
  for _ = 1, 2 do
    fs.stat(".", function()
      with_followers(log, "io")
    end)
  end
  loop.spin(20)
end)

program("goes from I/O to immediates, and then to timers", "immediate timeout", function(log)
  fs.stat(".", function()
    timeout(1, log, "timeout")
    immediate(log, "immediate")
    spin()
  end)
end)

program("leaves an immediate made by an immediate for the next turn", "a b timeout c", function(log)
  immediate(function()
    log("a")
    immediate(log, "c")
    timeout(1, log, "timeout")
    spin()
  end)
  immediate(log, "b")
end)

program("leaves a timer made by a timer for a later turn", "a b immediate c", function(log)
  timeout(1, function()
    log("a")
    timeout(1, log, "c")
    immediate(log, "immediate")
    spin()
  end)
  timeout(1, log, "b")
  spin()
end)

local function timeout_and_immediate(log)
  timeout(1, log, "timeout")
  immediate(log, "immediate")
  spin()
end

program("counts a microtask after a timer as part of the timers phase", "immediate timeout", function(log)
  timeout(1, microtask, timeout_and_immediate, log)
end)

program("counts a microtask after an immediate as part of that phase", "timeout immediate", function(log)
  immediate(microtask, timeout_and_immediate, log)
end)

program("re-arms an interval after its callback and before its ticks", "interval immediate timeout interval late",
  function(log)
    local interval, first = nil, true
    interval = tide.set_interval(1, function()
      log("interval")
      if not first then
        return interval:cancel()
      end
      first = false
      timeout(1, log, "timeout")
      immediate(log, "immediate")
      tick(function()
        timeout(1, log, "late")
        spin()
      end)
    end)
  end)

program("resumes a sleeper as a microtask, before the next timer", "task task-microtask task-tick timeout",
  function(log)
    tide.spawn(function()
      tide.sleep(1)
      with_followers(log, "task")
    end)
    timeout(1, log, "timeout")
    spin()
  end)

program("queues a promise's handlers and waiters when it settles", "resolved tick before h1 task h2 after",
  function(log)
    local promise, resolve = loop.deferred()
    promise:next(function() log("h1") end)
    tide.spawn(function()
      promise:await()
      log("task")
    end)
    promise:next(function() log("h2") end)
    immediate(function()
      microtask(log, "before")
      resolve()
      microtask(log, "after")
      tick(log, "tick")
      log("resolved")
    end)
  end)

program("lets tasks that await settled promises take turns", "a1 b1 a2 b2 a3 b3", function(log)
  for _, name in ipairs({ "a", "b" }) do
    tide.spawn(function()
      for round = 1, 3 do
        log(tide.resolve(name .. round):await())
      end
    end)
  end
end)

local function tick_then_await(log)
  tick(log, "tick")
  log(tide.resolve("task"):await())
end

program("resumes a tick's await after the other ticks", "tick task", function(log)
  tick(tick_then_await, log)
end)

program("resumes an immediate's await after its ticks", "tick task", function(log)
  immediate(tick_then_await, log)
end)

program("resumes a microtask's await before its ticks", "task tick", function(log)
  microtask(tick_then_await, log)
end)

program("goes on with the parent when a child awaits a settled promise", "parent child", function(log)
  microtask(function()
    tide.spawn(function()
      log(tide.resolve("child"):await())
    end)
    log("parent")
  end)
end)

program("runs listeners inside emit, each up to its first wait", "a b emitted tick resumed", function(log)
  local emitter = tide.emitter()
  emitter:on("event", function()
    log("a")
    log(tide.resolve("resumed"):await())
  end)
  emitter:on("event", function() log("b") end)
  tick(log, "tick")
  emitter:emit("event")
  log("emitted")
end)

program("reports a rejection once both queues are empty", "microtask tick unhandled next", function(log)
  tide.events:on("error", log)
  immediate(function()
    tide.reject("unhandled")
    microtask(function()
      log("microtask")
      tick(log, "tick")
    end)
  end)
  immediate(log, "next")
end)

describe("the loop", function()
  for _, case in ipairs(programs) do
    it(case.rule, function()
      local log, seen = loop.log()
      tide.run(case.main, log)
      assert.equal(case.expected, table.concat(seen, " "))
    end)

    it(case.rule .. ", from the top level", function()
      local log, seen = loop.log()
      case.main(log)
      tide.run()
      assert.equal(case.expected, table.concat(seen, " "))
    end)
  end

  it("takes timers, then I/O, then immediates, when all are ready", function()
    local log, seen = loop.log()
    immediate(function()
      immediate(log, "immediate")
      fs.stat(".", function() log("io") end)
      timeout(1, log, "timeout")
      loop.spin(300)
    end)
    tide.run()
    assert.same({ "timeout", "io", "immediate" }, seen)
  end)

  it("is not held in one phase by timers or immediates that make more", function()
    local done = false
    local function again(schedule)
      if not done then
        schedule(again, schedule)
      end
    end
    again(immediate)
    again(function(...)
      timeout(1, ...)
      spin()
    end)
    fs.stat(".", function() done = true end)
    tide.run()
    assert.is_true(done)
  end)
end)

describe("a wait at the top level", function()
  it("goes on at its place among the microtasks", function()
    local log, seen = loop.log()
    microtask(function()
      log("before")
      microtask(log, "after")
    end)
    tick(log, "tick")
    log(tide.resolve("top"):await())
    tide.run()
    assert.same({ "tick", "before", "top", "after" }, seen)
  end)

  it("leaves the timers phase half done, and the loop takes it up there", function()
    local log, seen = loop.log()
    local promise, resolve = loop.deferred()
    timeout(1, resolve, "top")
    timeout(1, log, "timeout")
    spin()
    with_followers(log, promise:await())
    immediate(log, "immediate")
    timeout(1, log, "later")
    spin()
    tide.run()
    assert.same({ "top", "top-microtask", "top-tick", "timeout", "immediate", "later" }, seen)
  end)

  it("leaves the immediates phase half done, and the loop takes it up there", function()
    local log, seen = loop.log()
    local promise, resolve = loop.deferred()
    immediate(resolve, "top")
    immediate(log, "second")
    log(promise:await())
    timeout_and_immediate(log)
    tide.run()
    assert.same({ "top", "second", "timeout", "immediate" }, seen)
  end)
end)

describe("the microtask steps before a handler runs", function()
  local function ok() return tide.resolve(1) end
  local function bad() return tide.reject(1) end
  local function same(value) return value end
  local function late() return ok():next(same) end
  local function raise() error(1) end
  local function nothing() end

  -- Counts them against a chain of microtasks that starts just before the promise is made.
  local function steps_of(make)
    local step, settled_at = 0, nil
    local function count()
      step = step + 1
      if step < 12 then
        microtask(count)
      end
    end
    local function note()
      settled_at = step
    end
    immediate(function()
      microtask(count)
      make():next(note, note)
    end)
    tide.run()
    return settled_at
  end

  local function awaiting(times, make)
    return tide.async(function()
      for _ = 1, times do
        make():await()
      end
    end)
  end

  local cases = {
    { 1, "resolve", ok },
    { 1, "reject", bad },
    { 1, "resolve of a promise", function() return tide.resolve(ok()) end },
    { 1, "an executor that resolves", function() return tide.promise(function(resolve) resolve(1) end) end },
    { 1, "an executor that raises", function() return tide.promise(raise) end },
    { 3, "an executor that adopts", function() return tide.promise(function(resolve) resolve(ok()) end) end },
    { 3, "an adopted rejection", function() return tide.promise(function(resolve) resolve(bad()) end) end },
    { 2, "next", late },
    { 3, "next, twice", function() return late():next(same) end },
    { 2, "next with no handler", function() return ok():next() end },
    { 2, "next that passes a rejection on", function() return bad():next(same) end },
    { 2, "next that raises", function() return ok():next(raise) end },
    { 4, "next that returns a promise", function() return ok():next(ok) end },
    { 4, "next that returns a rejection", function() return ok():next(bad) end },
    { 2, "catch", function() return bad():catch(same) end },
    { 2, "catch that passes a value on", function() return ok():catch(same) end },
    { 4, "catch that returns a promise", function() return bad():catch(ok) end },
    { 4, "finally", function() return ok():finally(nothing) end },
    { 4, "finally after a rejection", function() return bad():finally(nothing) end },
    { 2, "finally that raises", function() return ok():finally(raise) end },
    { 4, "finally that returns a promise", function() return ok():finally(ok) end },
    { 4, "finally that returns a rejection", function() return ok():finally(bad) end },
    { 5, "finally that returns a pending promise", function() return ok():finally(late) end },
    { 1, "a task that returns", tide.async(nothing) },
    { 1, "a task that raises", tide.async(raise) },
    { 3, "a task that returns a promise", tide.async(ok) },
    { 2, "a task that awaits", awaiting(1, ok) },
    { 4, "a task that awaits three times", awaiting(3, ok) },
    { 2, "a task that awaits a rejection", awaiting(1, bad) },
    { 3, "a task that awaits a task that awaits", awaiting(1, awaiting(1, ok)) },
  }
  for name, with_late in pairs({ all = 3, all_settled = 3, race = 2, any = 2 }) do
    local combine = tide[name]
    cases[#cases + 1] = { 2, name, function() return combine({ ok(), ok() }) end }
    cases[#cases + 1] = { 2, name .. " of rejections", function() return combine({ bad(), bad() }) end }
    cases[#cases + 1] = { 2, name .. " of a plain value", function() return combine({ 1 }) end }
    cases[#cases + 1] = { with_late, name .. " with a late member", function() return combine({ late(), ok() }) end }
    if name ~= "race" then
      cases[#cases + 1] = { 1, name .. " of nothing", function() return combine({}) end }
    end
  end

  for _, case in ipairs(cases) do
    local steps, name, make = table.unpack(case)
    it(("are %d for %s"):format(steps, name), function()
      assert.equal(steps, steps_of(make))
    end)
  end
end)
