local clock = require "tide.clock"
local loop = require "spec.support.loop"
local tide = require "tide"

setup(function() clock.virtual() end)

local function reason_of(promise)
  return loop.failure(promise.await, promise)
end

describe("a promise", function()
  it("runs its executor at once", function()
    local log, seen = loop.log()
    tide.promise(function() log("executor") end)
    assert.same({ "executor" }, seen)
  end)

  it("is rejected by an executor that raises", function()
    assert.equal(1, reason_of(tide.promise(function() error(1) end)))
  end)

  it("keeps its value if the executor raises after resolve, and that error is unhandled", function()
    local errors = loop.collect("error")
    local promise = tide.promise(function(resolve)
      resolve("kept")
      error(1)
    end)
    assert.equal("kept", promise:await())
    tide.run()
    assert.same({ 1 }, errors)
  end)

  it("ignores what its executor returns", function()
    local promise = tide.promise(function() return "ignored" end)
    loop.turn()
    assert.equal("pending", promise:status())
  end)

  it("lets its executor wait", function()
    local promise = tide.promise(function(resolve)
      tide.sleep(1)
      resolve("late")
    end)
    assert.equal("pending", promise:status())
    assert.equal("late", promise:await())
  end)

  it("tells its status", function()
    local rejected, _, reject = loop.deferred()
    assert.equal("pending", rejected:status())
    reject("reason")
    assert.equal("rejected", rejected:status())
    assert.equal("fulfilled", tide.resolve():status())
    reason_of(rejected)
  end)

  it("carries all of a function's results, through every step", function()
    local function results() return nil, 2, nil end
    local promises = {
      tide.resolve(results()),
      tide.promise(function(resolve) resolve(results()) end),
      tide.spawn(results),
      tide.resolve():next(results),
      tide.reject():catch(results),
      tide.resolve(results()):next():catch(error):finally(function() return "ignored" end),
      tide.resolve(results()):next(function(...) return ... end),
      tide.resolve():next(tide.async(results)),
      tide.race({ tide.resolve(results()) }),
      tide.any({ tide.resolve(results()) }),
    }
    for index, promise in ipairs(promises) do
      assert.same({ nil, 2, nil, n = 3 }, table.pack(promise:await()), "promise " .. index)
    end
    assert.equal(0, select("#", tide.resolve():await()))
    assert.equal(5000, select("#", tide.resolve(table.unpack({}, 1, 5000)):await()))
  end)

  it("can be awaited again, and by many", function()
    local promise, resolve = loop.deferred()
    local waiters = { tide.spawn(promise.await, promise), tide.spawn(promise.await, promise) }
    resolve("value")
    assert.same({ "value", "value" }, tide.all(waiters):await())
    assert.equal("value", promise:await())
  end)

  it("raises its reason unchanged from await", function()
    loop.each_raised_value(function(value)
      assert.equal(value, reason_of(tide.reject(value)))
      assert.equal(value, reason_of(tide.spawn(error, value, 0)))
      assert.equal(value, reason_of(tide.resolve(value, 0):next(error)))
    end)
  end)

  it("names await when it is indexed by number", function()
    for _, promise in ipairs({ tide.all({}), tide.spawn(os.time) }) do
      loop.assert_mentions("await", loop.raises("EINVAL", function() return promise[1] end))
      loop.assert_mentions("await", loop.raises("EINVAL", function()
        for _ in ipairs(promise) do
          error("a promise gave an item")
        end
      end))
    end
  end)

  it("is given back by resolve", function()
    local promise = tide.resolve(1)
    assert.equal(promise, tide.resolve(promise))
  end)

  it("is not adopted as a reason, or as one value of several", function()
    local inner = tide.resolve(1)
    assert.equal(inner, reason_of(tide.reject(inner)))
    local first, second = tide.resolve(inner, 2):await()
    assert.equal(inner, first)
    assert.equal(2, second)
  end)

  it("takes a table with a next method as a plain value", function()
    local foreign = { next = error }
    assert.equal(foreign, tide.resolve(foreign):await())
  end)

  it("waits for a handler that waits", function()
    local function slowly(value)
      tide.sleep(1)
      return value .. "!"
    end
    assert.equal("ok!", tide.resolve("ok"):next(slowly):await())
    assert.equal("bad!", tide.reject("bad"):catch(slowly):await())
  end)

  it("runs the next handler while one waits", function()
    local log, seen = loop.log()
    local promise = tide.resolve("second")
    promise:next(function()
      tide.sleep(1)
      log("first")
    end)
    promise:next(log)
    tide.run()
    assert.same({ "second", "first" }, seen)
  end)

  it("is collected with its handlers if nothing can settle it", function()
    local held = setmetatable({}, { __mode = "k" })
    local function make()
      local promise = loop.deferred()
      local function handler() return promise end
      held[promise], held[handler] = true, true
      promise:next(handler)
    end
    make()
    collectgarbage()
    collectgarbage()
    assert.is_nil(next(held))
  end)

  describe("with finally", function()
    it("calls the handler with no arguments, and keeps the outcome", function()
      local log, seen = loop.log()
      local function handler(...)
        log(select("#", ...))
        return "ignored"
      end
      assert.equal("value", tide.resolve("value"):finally(handler):await())
      assert.equal("reason", reason_of(tide.reject("reason"):finally(handler)))
      assert.same({ 0, 0 }, seen)
    end)

    it("takes the handler's failure in place of the outcome", function()
      assert.equal(1, reason_of(tide.resolve():finally(function() error(1) end)))
      assert.equal(2, reason_of(tide.reject(1):finally(function() return tide.reject(2) end)))
    end)

    it("waits for the handler, and for a promise that it returns", function()
      local log, seen = loop.log()
      local function slowly()
        tide.sleep(1)
        log("handler")
      end
      log(tide.resolve("value"):finally(slowly):finally(tide.async(slowly)):await())
      assert.same({ "handler", "handler", "value" }, seen)
    end)
  end)
end)

describe("the combinators", function()
  local function after(ms, fn, ...)
    return tide.spawn(function(...)
      tide.sleep(ms)
      return fn(...)
    end, ...)
  end

  describe("all", function()
    it("gives each member's first value at its index, with false for nil", function()
      local members = { after(3, tide.resolve, "slow", "more"), "plain", tide.resolve(), tide.resolve(nil, 2), false }
      assert.same({ "slow", "plain", false, false, false }, tide.all(members):await())
    end)

    it("gives an empty list for no members", function()
      assert.same({}, tide.all({}):await())
    end)

    it("fails with the first failure", function()
      local pending = loop.deferred()
      assert.equal(2, reason_of(tide.all({ pending, tide.reject(2), tide.reject(3) })))
    end)
  end)

  it("all_settled describes each outcome", function()
    local members = { after(2, tide.resolve, 1, 2), tide.reject("reason"), "plain", tide.resolve(), tide.reject() }
    assert.same({
      { status = "fulfilled", value = 1 },
      { status = "rejected", reason = "reason" },
      { status = "fulfilled", value = "plain" },
      { status = "fulfilled" },
      { status = "rejected" },
    }, tide.all_settled(members):await())
    assert.same({}, tide.all_settled({}):await())
  end)

  describe("race", function()
    it("settles as its first member to settle does", function()
      local pending = loop.deferred()
      assert.equal("first", tide.race({ pending, tide.resolve("first"), "second" }):await())
      assert.equal("first", reason_of(tide.race({ pending, tide.reject("first"), "second" })))
    end)

    it("stays pending with no members", function()
      local promise = tide.race({})
      tide.run()
      assert.equal("pending", promise:status())
    end)
  end)

  describe("any", function()
    it("gives the first value, past failures", function()
      assert.equal("value", tide.any({ tide.reject(1), after(1, tide.resolve, "value") }):await())
    end)

    it("fails with EAGGREGATE and the errors in the members' order", function()
      local err = reason_of(tide.any({ after(2, error, 1), tide.reject(2) }))
      loop.assert_code("EAGGREGATE", err)
      assert.same({ 1, 2 }, err.errors)
    end)

    it("fails with no members", function()
      local err = reason_of(tide.any({}))
      loop.assert_code("EAGGREGATE", err)
      assert.same({}, err.errors)
    end)
  end)

  for name, winner in pairs({ all = tide.reject, race = tide.resolve, any = tide.resolve }) do
    it(name .. " cancels nothing, and drops a failure that comes after its result", function()
      local errors, warnings = loop.collect("error"), loop.collect("warning")
      local loser = after(2, error, 2)
      tide[name]({ winner(1), loser }):catch(tostring)
      tide.run()
      assert.equal(2, reason_of(loser))
      assert.same({ {}, {} }, { errors, warnings })
    end)
  end

  it("read their list at once, and leave it as it is", function()
    local member = tide.resolve(1)
    local members = { member, member }
    local promise = tide.all(members)
    members[2] = "changed"
    assert.same({ 1, 1 }, promise:await())
    assert.equal(member, members[1])
  end)
end)
