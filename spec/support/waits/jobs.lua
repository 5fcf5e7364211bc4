-- The kinds of wait in `tide.jobs`. spec/core/waiting_spec.lua describes the format.
local assert = require "luassert"
local jobs = require "tide.jobs"
local loop = require "spec.support.loop"
local tide = require "tide"

local function check_value(value)
  assert.equal("value", value)
end

local function check_nothing(...)
  assert.equal(0, select("#", ...))
end

-- A call that runs one job, which waits for a promise.
local function running(call)
  return function()
    local promise, resolve = loop.deferred()
    local started = false
    local function job()
      started = true
      return promise:await()
    end
    return {
      call = function() return (call(job)) end,
      release = function() resolve("value") end,
      check = check_value,
      check_unstarted = function() assert.is_false(started) end,
    }
  end
end

local function receiving(is_ready)
  return function()
    local channel = jobs.channel(1)
    local function send() tide.spawn(channel.send, channel, "value") end
    if is_ready then channel:send("value") end
    return {
      call = function() return (channel:receive()) end,
      release = not is_ready and send or nil,
      is_ready = is_ready,
      consumes = is_ready,
      check = check_value,
    }
  end
end

local function sending(capacity)
  return function()
    local channel, received = jobs.channel(capacity), nil
    local function poll()
      received = received or channel:receive { timeout = 0 }
      return received
    end
    return {
      call = function() channel:send("value") end,
      release = capacity == 0 and poll or nil,
      is_ready = capacity > 0,
      check = function() check_value(poll()) end,
      check_unstarted = function() assert.is_nil(poll()) end,
    }
  end
end

local function acquiring(is_ready)
  return function()
    local semaphore = jobs.semaphore(1)
    local held = not is_ready and semaphore:acquire()
    return {
      call = function() semaphore:acquire():close() end,
      release = held and function() held:close() end or nil,
      is_ready = is_ready,
      check = check_nothing,
      close = held and function() held:close() end or nil,
    }
  end
end

local function taking(is_ready)
  return function()
    local limiter = jobs.rate_limit(1, loop.HOUR)
    -- On the real clock the pause could be over before `take` begins.
    require("tide.clock").virtual()
    return {
      call = function()
        if not is_ready then limiter:pause(2) end
        limiter:take()
      end,
      is_ready = is_ready,
      check = check_nothing,
    }
  end
end

return {
  ["jobs.map"] = running(function(job) return jobs.map({ 1 }, job)[1] end),
  ["jobs.retry"] = running(jobs.retry),
  ["channel:receive"] = receiving(false),
  ["channel:receive of a buffered value"] = receiving(true),
  ["channel:send"] = sending(0),
  ["channel:send with room"] = sending(1),
  ["semaphore:acquire"] = acquiring(false),
  ["semaphore:acquire of a free permit"] = acquiring(true),
  ["limiter:take"] = taking(false),
  ["limiter:take with room"] = taking(true),
}
