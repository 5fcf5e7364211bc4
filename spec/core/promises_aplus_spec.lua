-- The rules of Promises/A+, by their numbers, with `next` for `then`. tide adopts only its own promises, so a foreign
-- thenable (2.3.3) is a plain value.
local loop = require "spec.support.loop"
local tide = require "tide"

local VALUE, OTHER = {}, {}

-- Each gives a promise that `settle` ("resolve" or "reject") settles with `value`, at a different time.
local function settled_later(schedule)
  return function(settle, value)
    local promise, resolve, reject = loop.deferred()
    schedule(settle == "resolve" and resolve or reject, value)
    return promise
  end
end
local timings = {
  already = function(settle, value) return tide[settle](value) end,
  ["by a tick"] = settled_later(tide.next_tick),
  ["in a later turn"] = settled_later(tide.set_immediate),
}

-- Runs the loop, and returns how the promise settled ("resolve" or "reject") and with what.
local function outcome_of(promise)
  local how, what
  promise:next(function(value) how, what = "resolve", value end, function(reason) how, what = "reject", reason end)
  tide.run()
  return how, what
end

local function assert_outcome(how, what, promise)
  local actual_how, actual_what = outcome_of(promise)
  assert.equal(how, actual_how)
  assert.equal(what, actual_what)
end

local function rules_for(settle, make)
  -- Passes `handler` in the place that suits `settle`, and `opposite` in the other.
  local function handle(promise, handler, opposite)
    if settle == "resolve" then
      return promise:next(handler, opposite)
    end
    return promise:next(opposite, handler)
  end

  it("2.2.1, 2.2.7.3, 2.2.7.4: passes its outcome on when the handler is left out", function()
    assert_outcome(settle, VALUE, make(settle, VALUE):next())
    assert_outcome(settle, VALUE, handle(make(settle, VALUE), nil, error))
  end)

  it("2.2.2, 2.2.3, 2.2.5: calls the right handler once, with the value alone", function()
    local log, seen = loop.log()
    handle(make(settle, "value"), function(...) log(table.pack(...)) end, error)
    tide.run()
    assert.same({ { "value", n = 1 } }, seen)
  end)

  it("2.2.4: calls no handler before next has returned, inside a handler too", function()
    local log, seen = loop.log()
    local promise = make(settle, "handler")
    handle(promise, function()
      handle(promise, log)
      log("inner next")
    end)
    log("next")
    tide.run()
    assert.same({ "next", "inner next", "handler" }, seen)
  end)

  it("2.2.6: calls its handlers in order, though one raises or adds another", function()
    local log, seen = loop.log()
    local promise = make(settle, "added")
    handle(promise, function()
      log(1)
      handle(promise, log)
    end)
    handle(promise, function()
      log(2)
      error(OTHER)
    end):catch(tostring)
    handle(promise, function() log(3) end)
    tide.run()
    assert.same({ 1, 2, 3, "added" }, seen)
  end)

  it("2.2.7: gives a new promise for each handler", function()
    local promise = make(settle, VALUE)
    local first, second = handle(promise, function() return 1 end), handle(promise, function() return 2 end)
    assert.are_not.equal(promise, first)
    assert_outcome("resolve", 1, first)
    assert_outcome("resolve", 2, second)
  end)

  it("2.2.7.1, 2.3.3, 2.3.4: fulfils that with any value that the handler returns", function()
    local function check(value)
      assert_outcome("resolve", value, handle(make(settle, VALUE), function() return value end))
    end
    loop.each_raised_value(check)
    check({ next = error })
    check(setmetatable({}, { __index = error }))
  end)

  it("2.2.7.2: rejects that with any value that the handler raises", function()
    loop.each_raised_value(function(value)
      assert_outcome("reject", value, handle(make(settle, VALUE), function() error(value, 0) end))
    end)
  end)

  it("2.3.1: rejects that if the handler returns it", function()
    local derived
    derived = handle(make(settle, VALUE), function() return derived end)
    local how, reason = outcome_of(derived)
    assert.equal("reject", how)
    loop.assert_code("EINVAL", reason)
  end)

  it("2.3.2.1: leaves that pending while a returned promise is", function()
    assert_outcome(nil, nil, handle(make(settle, VALUE), function() return (loop.deferred()) end))
  end)

  it("2.3.2.2, 2.3.2.3: settles that as a returned promise does", function()
    for _, make_inner in pairs(timings) do
      for _, inner in ipairs({ "resolve", "reject" }) do
        assert_outcome(inner, OTHER, handle(make(settle, VALUE), function() return make_inner(inner, OTHER) end))
      end
    end
  end)
end

describe("Promises/A+: a promise", function()
  for settle, state in pairs({ resolve = "fulfilled", reject = "rejected" }) do
    for timing, make in pairs(timings) do
      describe(state .. " " .. timing, function()
        rules_for(settle, make)
      end)
    end

    it("2.1.2, 2.1.3: stays as it is once " .. state, function()
      local promise, resolve, reject = loop.deferred()
      local settlers = { resolve = resolve, reject = reject }
      settlers[settle](VALUE)
      for _ = 1, 2 do
        resolve(OTHER)
        reject(OTHER)
        assert_outcome(settle, VALUE, promise)
      end
    end)
  end

  it("2.2.2.2, 2.2.3.2: calls no handler while it is pending", function()
    assert_outcome(nil, nil, (loop.deferred()))
  end)

  it("2.3.1: is rejected when it is resolved with itself", function()
    local promise, resolve = loop.deferred()
    resolve(promise)
    loop.raises("EINVAL", promise.await, promise)
  end)

  it("2.3.2: follows the promise that it adopted, and no later call", function()
    local inner, resolve_inner = loop.deferred()
    local promise, resolve, reject = loop.deferred()
    resolve(inner)
    resolve(OTHER)
    reject(OTHER)
    assert_outcome(nil, nil, promise)
    resolve_inner(tide.resolve():next(function() return VALUE end))
    assert_outcome("resolve", VALUE, promise)
  end)
end)
