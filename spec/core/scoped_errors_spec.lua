local clock = require "tide.clock"
local loop = require "spec.support.loop"
local tide = require "tide"

setup(function() clock.virtual() end)

local function fail_later(value)
  tide.sleep(1)
  error(value, 0)
end

local function fail_in_clean_up(value)
  local _ <close> = loop.guard(error, value, 0)
  loop.idle()
end

describe("a task's error fails its scope", function()
  local passers = {
    finally = function(task) task:finally(function() end) end,
    next = function(task) task:next(print):next(print) end,
    all = function(task) tide.all({ task }) end,
    race = function(task) tide.race({ task }) end,
  }
  for name, pass_on in pairs(passers) do
    it("when " .. name .. " passes it on", function()
      assert.equal("late", loop.failure(tide.scope, function() pass_on(tide.spawn(fail_later, "late")) end))
      assert.equal("early", loop.failure(tide.scope, function() pass_on(tide.spawn(error, "early", 0)) end))
    end)
  end

  it("unless a handler further on takes it", function()
    local log, seen = loop.log()
    tide.scope(function() tide.spawn(fail_later, "boom"):finally(function() end):catch(log) end)
    assert.same({ "boom" }, seen)
  end)

  it("when it comes from clean-up under a cancelled `all`", function()
    assert.equal("flush", loop.failure(tide.timeout, 1, function()
      tide.all({ tide.spawn(fail_in_clean_up, "flush") }):await()
    end))
  end)
end)

describe("under a timeout", function()
  it("`any` leaves nothing unhandled, even if a member had failed", function()
    loop.raises("ETIMEDOUT", tide.timeout, 1, function()
      return tide.any({ tide.spawn(error, "mirror is down"), tide.spawn(loop.idle), tide.spawn(loop.idle) }):await()
    end)
  end)

  it("`all` warns of a clean-up error that follows the cancellation", function()
    local warnings = loop.collect("warning")
    loop.raises("ETIMEDOUT", tide.timeout, 1, function()
      tide.all({ tide.spawn(loop.idle), tide.spawn(fail_in_clean_up, "flush") }):await()
    end)
    assert.equal("flush", warnings[1].cause)
  end)
end)

describe("a failing loop", function()
  it("warns of a rejection that the top level was about to get", function()
    local warnings = loop.collect("warning")
    local promise, _, reject = loop.deferred()
    tide.set_timeout(1, function()
      reject("second")
      error("first", 0)
    end)
    assert.equal("first", loop.failure(promise.await, promise).cause)
    loop.raises("EUNHANDLED", tide.run)
    assert.equal("second", warnings[1].cause)
  end)

  it("lets the executors and handlers of shielded clean-up wait", function()
    local log, seen = loop.log()
    tide.spawn(function()
      pcall(loop.idle)
      tide.shield(function()
        log(tide.promise(function(resolve)
          tide.sleep(1)
          resolve("executor")
        end):await())
        log(tide.resolve():next(function()
          tide.sleep(1)
          return "handler"
        end):await())
      end)
    end)
    tide.set_immediate(error, "boom")
    loop.raises("EUNHANDLED", tide.run)
    assert.same({ "executor", "handler" }, seen)
  end)
end)

describe("a task that is spawned", function()
  it("by a finalizer does not join the scope that the collector interrupted", function()
    local task
    assert.equal("done", tide.scope(function()
      setmetatable({}, { __gc = function() task = tide.spawn(loop.idle) end })
      collectgarbage()
      return "done"
    end))
    assert.equal("pending", task:status())
    task:cancel()
    tide.run()
  end)

  it("while a scope reports its last error outlives the scope", function()
    local task
    loop.collect("warning")
    local further = setmetatable({}, {
      __tostring = function()
        task = tide.spawn(tide.shield, tide.sleep, 1)
        return "further"
      end,
    })
    loop.failure(tide.scope, function()
      tide.spawn(error, "first")
      tide.spawn(error, further)
    end)
    tide.run()
    assert.equal("fulfilled", task:status())
  end)
end)

describe("a combinator", function()
  it("lets go of a long-lived member once it has its result, and keeps the order of the rest", function()
    local log, seen = loop.log()
    local lasting, resolve = loop.deferred()
    local races = setmetatable({}, { __mode = "k" })
    for round = 1, 300 do
      local race = tide.race({ lasting, round })
      races[race] = race:await()
      if round % 100 == 0 then
        lasting:next(function() log("handler " .. round) end)
        tide.spawn(function() log(lasting:await() .. round) end)
      end
    end
    collectgarbage()
    local kept = 0
    for _ in pairs(races) do
      kept = kept + 1
    end
    assert.is_true(kept < 50, kept .. " races are still held")
    resolve("task ")
    tide.run()
    assert.same({ "handler 100", "task 100", "handler 200", "task 200", "handler 300", "task 300" }, seen)
  end)

  it("takes the length of a packed list, and refuses a table keyed by id", function()
    assert.same({ 1, false, false }, tide.all(table.pack(1, nil, nil)):await())
    loop.raises("EINVAL", tide.all, { [2000000] = 1 })
  end)
end)
