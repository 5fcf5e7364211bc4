local uv = require "luv"

local workloads = {}

function workloads.timers(count)
  local fired = 0
  for i = 1, count do
    local timer = uv.new_timer()
    timer:start(1 + i % 10, 0, function()
      timer:close()
      fired = fired + 1
    end)
  end
  uv.run()
  return fired
end

function workloads.cancelled_timers(count)
  local timers = {}
  for i = 1, count do
    timers[i] = uv.new_timer()
    timers[i]:start(1 + i % 10, 0, error)
  end
  for i = 1, count do
    timers[i]:close()
  end
  uv.run()
  return #timers
end

function workloads.sleeping_tasks(count)
  local sleeps = 0
  local function sleep(ms)
    local task, timer = coroutine.running(), uv.new_timer()
    timer:start(ms, 0, function()
      timer:close()
      assert(coroutine.resume(task))
    end)
    coroutine.yield()
  end
  local function sleeper()
    for _ = 1, 5 do
      sleep(1)
      sleeps = sleeps + 1
    end
  end
  for _ = 1, count do
    assert(coroutine.resume(coroutine.create(sleeper)))
  end
  uv.run()
  return sleeps
end

-- luv has no emitter, so this is the least that its user would write.
function workloads.emits(count)
  local emitter, sum = { listeners = {} }, 0
  function emitter:emit(name, ...)
    local listeners = self.listeners[name]
    for i = 1, #listeners do
      listeners[i](...)
    end
  end
  emitter.listeners.data = {
    function(value)
      sum = sum + value
    end,
  }
  for _ = 1, count do
    emitter:emit("data", 1)
  end
  return sum
end

require("bench.harness.workload")(workloads, function()
  return uv.hrtime() / 1e6
end)
