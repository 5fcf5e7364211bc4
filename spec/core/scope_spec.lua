local clock = require "tide.clock"
local loop = require "spec.support.loop"
local tide = require "tide"

setup(function() clock.virtual() end)

local HOUR = loop.HOUR

local function after(ms, fn, ...)
  tide.sleep(ms)
  return fn(...)
end

-- Waits until it is cancelled, and then calls `fn(...)` as its clean-up.
local function on_cancel(fn, ...)
  local _ <close> = loop.guard(fn, ...)
  loop.idle()
end

local function scope_rules(it, scope)
  it("passes its arguments, and returns all results", function()
    assert.same({ nil, 2, nil, n = 3 }, table.pack(scope(function(...) return ... end, nil, 2, nil)))
  end)

  it("returns a promise as it is", function()
    local promise = loop.deferred()
    assert.equal(promise, scope(function() return promise end))
  end)

  it("returns once every task under it has ended", function()
    local log, seen = loop.log()
    log(scope(function()
      tide.spawn(after, 1, function()
        tide.spawn(after, 2, log, "grandchild")
        log("child")
      end)
      return "scope"
    end))
    assert.same({ "child", "grandchild", "scope" }, seen)
  end)

  it("does not wait for tasks from before it", function()
    local outside = tide.spawn(loop.idle)
    scope(tide.sleep, 1)
    assert.equal("pending", outside:status())
    outside:cancel()
    loop.raises("ECANCELED", outside.await, outside)
  end)

  it("raises its function's error unchanged, once the rest has cleaned up", function()
    loop.each_raised_value(function(value)
      local log, seen = loop.log()
      assert.equal(value, loop.failure(scope, function()
        tide.spawn(on_cancel, tide.shield, after, 1, log, "cleaned")
        error(value, 0)
      end))
      assert.same({ "cleaned" }, seen)
    end)
  end)

  it("raises a task's error unchanged, and cancels its function and the rest", function()
    loop.each_raised_value(function(value)
      local log, seen = loop.log()
      assert.equal(value, loop.failure(scope, function()
        tide.spawn(on_cancel, log, "cancelled")
        tide.spawn(after, 1, error, value, 0)
        on_cancel(log, "cancelled")
      end))
      assert.same({ "cancelled", "cancelled" }, seen)
    end)
  end)

  it("raises when its last task fails", function()
    assert.equal(1, loop.failure(scope, tide.spawn, after, 1, error, 1))
  end)

  it("looks for failures before it returns", function()
    assert.equal(1, loop.failure(scope, tide.spawn, error, 1))
    assert.equal(2, loop.failure(scope, function()
      tide.sleep(1)
      tide.spawn(error, 2)
    end))
  end)

  it("raises a task's error though its function caught the cancellation", function()
    assert.equal(1, loop.failure(scope, function()
      tide.spawn(error, 1)
      pcall(loop.idle)
      return "result"
    end))
  end)

  it("is not failed by an error that is handled, or by a cancelled task", function()
    assert.equal("result", scope(function()
      tide.spawn(error, 1):catch(tostring)
      local task = tide.spawn(after, 1, error, 2)
      pcall(task.await, task)
      tide.spawn(loop.idle):cancel()
      tide.sleep(1)
      return "result"
    end))
  end)

  it("raises once an error that its function got from a task", function()
    local warnings = loop.collect("warning")
    assert.equal(1, loop.failure(scope, function() tide.spawn(after, 1, error, 1):await() end))
    loop.turn()
    assert.same({}, warnings)
  end)

  it("gives its further errors as warnings", function()
    local errors, warnings = loop.collect("error"), loop.collect("warning")
    assert.equal(1, loop.failure(scope, function()
      tide.spawn(on_cancel, error, 3)
      tide.spawn(error, 1)
      tide.spawn(error, 2)
    end))
    loop.turn()
    assert.same({}, errors)
    assert.equal(2, #warnings)
    for index, warning in ipairs(warnings) do
      loop.assert_code("EUNHANDLED", warning)
      assert.equal(index + 1, warning.cause)
    end
  end)

  it("keeps a failure from the scope around it, and leaves its caller uncancelled", function()
    local log, seen = loop.log()
    scope(function()
      local sibling = tide.spawn(after, 1, log, "sibling")
      log(loop.failure(scope, tide.spawn, error, 1))
      sibling:await()
    end)
    assert.same({ 1, "sibling" }, seen)
  end)

  it("is cancelled with its caller, and raises once its tasks have cleaned up", function()
    local log, seen = loop.log()
    local task = tide.spawn(scope, function()
      tide.spawn(on_cancel, tide.shield, after, 2, log, "cleaned")
    end)
    task:cancel()
    loop.raises("ECANCELED", task.await, task)
    assert.same({ "cleaned" }, seen)
  end)

  it("raises an error of the clean-up in place of the cancellation", function()
    local task = tide.spawn(scope, function() tide.spawn(on_cancel, error, 1) end)
    task:cancel()
    assert.equal(1, loop.failure(task.await, task))
  end)
end

describe("a scope", function()
  describe("at the top level", function()
    scope_rules(it, tide.scope)
  end)

  describe("in a task", function()
    scope_rules(function(name, test)
      it(name, function() tide.spawn(test):await() end)
    end, tide.scope)
  end)
end)

describe("a timeout", function()
  describe("is a scope: it", function()
    scope_rules(it, function(...) return tide.timeout(HOUR, ...) end)
  end)

  it("cancels all under it at its deadline, never before, and then raises ETIMEDOUT", function()
    local log, seen = loop.log()
    local start = tide.now()
    loop.raises("ETIMEDOUT", tide.timeout, 20, function()
      tide.spawn(on_cancel, tide.shield, after, 2, log, "child")
      local err = loop.failure(loop.idle)
      log(tide.now() - start >= 20 and err.code)
      error(err)
    end)
    assert.same({ "ECANCELED", "child" }, seen)
    tide.sleep(1)
  end)

  it("raises when only a task under it was cut short", function()
    loop.raises("ETIMEDOUT", tide.timeout, 2, function() tide.spawn(loop.idle) end)
  end)

  it("returns if all of it still ended normally", function()
    clock.real()
    assert.equal("busy", tide.timeout(1, function()
      loop.spin(5)
      return "busy"
    end))
    assert.equal("shielded", tide.timeout(1, tide.shield, after, 5, tostring, "shielded"))
    assert.equal("caught", tide.timeout(1, function()
      pcall(loop.idle)
      return "caught"
    end))
  end)

  it("raises an error of the clean-up in place of ETIMEDOUT", function()
    assert.equal(1, loop.failure(tide.timeout, 1, on_cancel, error, 1))
  end)

  it("lets nothing start after the deadline, and the loop stay live, under a pcall around each wait", function()
    local turns, slept, refused = 0, 0, 0
    local function count_turns()
      turns = turns + 1
      if refused < 20 then
        tide.set_immediate(count_turns)
      end
    end
    tide.timeout(5, function()
      pcall(loop.idle)
      count_turns()
      for _ = 1, 20 do
        if pcall(tide.sleep, 1) then
          slept = slept + 1
        else
          refused = refused + 1
        end
      end
    end)
    tide.run()
    assert.same({ 0, 20 }, { slept, refused })
    assert.is_true(turns >= 20)
  end)

  it("is raised by the one whose deadline has passed, when they nest", function()
    assert.equal("ETIMEDOUT", tide.timeout(HOUR, function()
      local err = loop.failure(tide.timeout, 1, loop.idle)
      tide.sleep(1)
      return err.code
    end))
    loop.raises("ETIMEDOUT", tide.timeout, 1, function()
      error(loop.raises("ECANCELED", tide.timeout, HOUR, loop.idle))
    end)
  end)

  it("sets no deadline for math.huge", function()
    assert.equal("done", tide.timeout(math.huge, after, 2, tostring, "done"))
    local promise = loop.deferred()
    loop.raises("EDEADLK", tide.timeout, math.huge, promise.await, promise)
  end)

  it("keeps the loop alive for a wait that nothing else can end", function()
    local promise = loop.deferred()
    loop.raises("ETIMEDOUT", tide.timeout, 5, promise.await, promise)
  end)
end)

describe("a shield", function()
  it("calls its function at once, and passes arguments, results and errors", function()
    local log, seen = loop.log()
    tide.next_tick(log, "tick")
    assert.same({ nil, 2, n = 2 }, table.pack(tide.shield(function(...) return ... end, nil, 2)))
    loop.each_raised_value(function(value)
      assert.equal(value, loop.failure(tide.shield, error, value, 0))
    end)
    log("returned")
    tide.run()
    assert.same({ "returned", "tick" }, seen)
  end)

  it("holds the cancellation until the first wait after it, however it ends", function()
    for _, finish in ipairs({ os.time, error }) do
      local log, seen = loop.log()
      local task = tide.spawn(function()
        pcall(tide.shield, function()
          tide.shield(after, 1, log, "inner")
          after(1, log, "outer")
          finish()
        end)
        after(1, log, "unshielded")
      end)
      task:cancel()
      loop.raises("ECANCELED", task.await, task)
      assert.same({ "inner", "outer" }, seen)
    end
  end)

  it("protects the tasks that it spawns, after it has returned too", function()
    local child
    local parent = tide.spawn(function()
      child = tide.shield(tide.spawn, after, 3, tostring, "done")
      loop.idle()
    end)
    parent:cancel()
    assert.equal("done", child:await())
  end)

  it("does not keep such a task from its own cancel", function()
    local child = tide.shield(tide.spawn, loop.idle)
    child:cancel()
    loop.raises("ECANCELED", child.await, child)
  end)

  it("does not take such a task out of its scope", function()
    assert.equal(1, loop.failure(tide.scope, tide.shield, tide.spawn, after, 2, error, 1))
  end)

  it("lets a timeout and a scope inside it work", function()
    loop.in_cancelled_task(function()
      loop.raises("ETIMEDOUT", tide.shield, tide.timeout, 2, loop.idle)
      assert.equal(1, loop.failure(tide.shield, tide.scope, function()
        tide.spawn(error, 1)
        loop.idle()
      end))
    end)
  end)
end)

describe("try", function()
  it("returns what pcall does, across waits", function()
    assert.same({ true, nil, 2, n = 3 }, table.pack(tide.try(after, 1, function(...) return ... end, nil, 2)))
    loop.each_raised_value(function(value)
      assert.same({ false, value, n = 2 }, table.pack(tide.try(after, 1, error, value, 0)))
    end)
  end)

  it("lets the task's own cancellation through", function()
    local task = tide.spawn(tide.try, loop.idle)
    task:cancel()
    loop.raises("ECANCELED", task.await, task)
    loop.raises("ETIMEDOUT", tide.timeout, 1, tide.try, loop.idle)
  end)

  it("catches another task's cancellation, and a timeout inside it", function()
    local other = tide.spawn(loop.idle)
    other:cancel()
    loop.assert_code("ECANCELED", select(2, tide.try(other.await, other)))
    loop.assert_code("ETIMEDOUT", select(2, tide.try(tide.timeout, 1, loop.idle)))
  end)

  it("catches other errors in a cancelled task", function()
    assert.same({ false, 1 }, { loop.in_cancelled_task(function() return tide.try(error, 1) end) })
  end)

  it("lets EUNHANDLED through", function()
    tide.set_immediate(error, 1)
    loop.raises("EUNHANDLED", tide.try, loop.idle)
    loop.raises("EUNHANDLED", tide.run)
  end)
end)
