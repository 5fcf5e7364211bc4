local tide, jobs = require "tide", require "tide.jobs"

local READY = tide.resolve()

local workloads = {}

-- Gives how many of the results are right.
local function map(count, options, job)
  local items, right = {}, 0
  for i = 1, count do
    items[i] = i
  end
  local results = jobs.map(items, options, job)
  for i = 1, count do
    if results[i] == 2 * i then right = right + 1 end
  end
  return right
end

local function double(item)
  return 2 * item
end

local function await_and_double(item)
  READY:await()
  return 2 * item
end

function workloads.returning(count)
  return map(count, { concurrency = 16 }, double)
end

function workloads.awaiting(count)
  return map(count, { concurrency = 16 }, await_and_double)
end

function workloads.sleeping(count)
  return map(count, { concurrency = 10000 }, function(item)
    tide.sleep(1)
    return 2 * item
  end)
end

function workloads.small(count)
  local right = 0
  for _ = 1, count do
    right = right + map(10, { concurrency = 4 }, await_and_double)
  end
  return right
end

function workloads.graceful(count)
  return map(count, { concurrency = 16, grace = 1000 }, await_and_double)
end

function workloads.worklist(count)
  local done, list = 0, nil
  list = jobs.worklist(function(item)
    done = done + 1
    if item < count then list:push(item + 1) end
  end)
  list:push(1)
  list:join()
  return done
end

local function through_channel(capacity)
  return function(count)
    local channel, received = jobs.channel(capacity), 0
    tide.spawn(function()
      local _ <close> = channel
      for i = 1, count do
        channel:send(i)
      end
    end)
    tide.run(function()
      for _ in channel:items() do
        received = received + 1
      end
    end)
    return received
  end
end

workloads.unbuffered, workloads.buffered = through_channel(0), through_channel(64)

function workloads.semaphore(count)
  local semaphore = jobs.semaphore(4)
  return map(count, nil, function(item)
    local _ <close> = semaphore:acquire()
    return await_and_double(item)
  end)
end

function workloads.cancelled(count)
  local semaphore, waiters, cancelled = jobs.semaphore(1), {}, 0
  local _ <close> = semaphore:acquire()
  for i = 1, count do
    waiters[i] = tide.spawn(function()
      if not pcall(semaphore.acquire, semaphore) then cancelled = cancelled + 1 end
    end)
  end
  for i = count, 1, -1 do
    waiters[i]:cancel()
  end
  tide.run()
  return cancelled
end

function workloads.limiter(count)
  local limiter = jobs.rate_limit(100000, 10)
  return map(count, nil, function(item)
    limiter:take()
    return 2 * item
  end)
end

function workloads.each(count)
  local given, done = 0, 0
  jobs.each(function()
    given = given + 1
    return given <= count and { given } or nil
  end, function()
    READY:await()
    done = done + 1
  end)
  return done
end

require "bench.harness.workload"(workloads, tide.now)
