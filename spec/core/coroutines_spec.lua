local loop = require "spec.support.loop"
local tide = require "tide"

describe("tide.wrap", function()
  local function slow_items(count)
    return tide.wrap(function()
      for index = 1, count do
        tide.sleep(1)
        coroutine.yield(index)
      end
    end)
  end

  local function list_of(...)
    local log, seen = loop.log()
    for item in ... do
      log(item)
    end
    return seen
  end

  for place, call in pairs({ ["in a task"] = tide.run, ["at the top level"] = function(test) test() end }) do
    local function rule(name, test)
      it(name .. ", " .. place, function() call(test) end)
    end

    rule("makes an iterator that waits between its items", function()
      assert.same({ 1, 2, 3 }, list_of(slow_items(3)))
    end)

    rule("passes values both ways, as coroutine.wrap does", function()
      local step = tide.wrap(function(...)
        tide.sleep(1)
        return "last", coroutine.yield(select("#", ...), nil)
      end)
      assert.same({ 3, n = 2 }, table.pack(step(nil, nil, nil)))
      assert.same({ "last", "given" }, { step("given") })
      loop.assert_mentions("dead coroutine", loop.failure(step))
    end)

    rule("nests", function()
      assert.same({ 10, 20 }, list_of(tide.wrap(function()
        for item in slow_items(2) do
          coroutine.yield(tide.resolve(item * 10):await())
        end
      end)))
    end)

    rule("raises the iterator's error unchanged, with its variables closed", function()
      loop.each_raised_value(function(value)
        local log, seen = loop.log()
        assert.equal(value, loop.failure(tide.wrap(function()
          local _ <close> = loop.guard(log, "closed")
          tide.sleep(1)
          error(value, 0)
        end)))
        assert.same({ "closed" }, seen)
      end)
    end)

    rule("is cancelled with its caller", function()
      local log, seen = loop.log()
      loop.raises("ETIMEDOUT", tide.timeout, 1, tide.wrap(function()
        local _ <close> = loop.guard(tide.shield, function()
          tide.sleep(1)
          log("closed")
        end)
        loop.idle()
      end))
      assert.same({ "closed" }, seen)
    end)

    rule("cannot yield out of a scope, a timeout or a shield", function()
      loop.raises("EINVAL", tide.wrap(tide.scope), coroutine.yield)
      loop.raises("EINVAL", tide.wrap(tide.timeout), loop.HOUR, coroutine.yield)
      loop.raises("EINVAL", tide.wrap(tide.shield), coroutine.yield)
      loop.raises("ETIMEDOUT", tide.timeout, 1, loop.idle)
    end)
  end

  it("may be called by one task after another", function()
    local items = slow_items(3)
    assert.same({ 1, 2, 3 }, { tide.spawn(items):await(), items(), tide.spawn(items):await() })
  end)

  it("refuses a second caller while it waits for the first", function()
    local items = slow_items(2)
    local first = tide.spawn(items)
    loop.raises("EBUSY", items)
    assert.equal(1, first:await())
  end)

  it("raises ENOWAIT when its caller could not wait either", function()
    loop.raises("ENOWAIT", tide.run, coroutine.wrap(slow_items(1)))
  end)
end)

describe("a script's own coroutine, in a task,", function()
  it("works as ever while it does not wait", function()
    tide.run(function()
      local step = coroutine.wrap(function() return coroutine.yield(1) end)
      assert.equal(1, step())
      tide.sleep(1)
      assert.equal(2, step(2))
    end)
  end)

  it("gets ENOWAIT at a wait, which names tide.wrap, and gives no stray item", function()
    local log, seen = loop.log()
    local err = loop.raises("ENOWAIT", tide.run, function()
      for item in coroutine.wrap(function()
        coroutine.yield("first")
        tide.sleep(1)
        coroutine.yield("second")
      end) do
        log(item)
      end
    end)
    loop.assert_mentions("tide.wrap", err.message)
    assert.same({ "first" }, seen)
  end)

  it("may spawn a task that waits, as may a sort function", function()
    tide.run(function()
      local tasks = { coroutine.wrap(tide.spawn)(tide.sleep, 1) }
      table.sort({ 1, 2 }, function() tasks[2] = tide.spawn(tide.sleep, 1) end)
      assert.same({ false, false }, tide.all(tasks):await())
    end)
  end)
end)

describe("a task's coroutine", function()
  local function sleeping_task()
    local thread
    local task = tide.spawn(function()
      thread = coroutine.running()
      local start = tide.now()
      tide.sleep(10)
      return tide.now() - start
    end)
    return task, thread
  end

  it("gets EINVAL at a bare yield, and can go on", function()
    tide.run(function()
      for _ = 1, 2 do
        loop.assert_mentions("yield", loop.raises("EINVAL", coroutine.yield, "stray").message)
        tide.sleep(1)
      end
    end)
  end)

  it("gets EINVAL at a bare yield in a callback or a listener", function()
    local errors = loop.collect("error")
    local emitter = tide.emitter():on("event", function() coroutine.yield() end)
    loop.raises("EINVAL", emitter.emit, emitter, "event")
    tide.set_immediate(coroutine.yield)
    tide.run()
    loop.assert_code("EINVAL", errors[1])
  end)

  it("goes on waiting when a script resumes it, which is an unhandled EINVAL", function()
    local errors = loop.collect("error")
    local task, thread = sleeping_task()
    coroutine.resume(thread, "stray")
    assert.is_true(task:await() >= 10)
    assert.equal(1, #errors)
    loop.assert_code("EINVAL", errors[1])
  end)

  it("fails its task with EINVAL when a script has closed it", function()
    local task, thread = sleeping_task()
    coroutine.close(thread)
    loop.raises("EINVAL", task.await, task)
  end)

  it("lets a scope end when a script has closed it inside a scope of its own", function()
    loop.raises("EINVAL", tide.scope, function()
      local thread
      tide.spawn(tide.scope, function()
        thread = coroutine.running()
        tide.sleep(1)
      end)
      coroutine.close(thread)
    end)
  end)

  for name, misuse in pairs({ resumes = coroutine.resume, closes = coroutine.close }) do
    it("does no harm to later tasks when a script " .. name .. " it after its end", function()
      loop.collect("error")
      misuse(tide.spawn(coroutine.running):await(), "stray")
      local tasks = {}
      for index = 1, 10 do
        tasks[index] = sleeping_task()
      end
      for _, slept in ipairs(tide.all(tasks):await()) do
        assert.is_true(slept >= 10)
      end
    end)
  end
end)
