local clock = require "tide.clock"
local jobs = require "tide.jobs"
local loop = require "spec.support.loop"
local tide = require "tide"
local helpers = require "spec.jobs.helpers"

before_each(function() clock.virtual() end)

-- The times at which so many takes, all made now, return.
local function times_of(limiter, count)
  local elapsed = helpers.stopwatch()
  return jobs.map(helpers.range(count), { concurrency = count }, function()
    limiter:take()
    return elapsed()
  end)
end

describe("a limiter", function()
  it("lets a burst through, and the rest in order as the window slides", function()
    local limiter = jobs.rate_limit(2, 100)
    limiter:take()
    tide.sleep(60)
    assert.same({ 0, 40, 100, 140, 200 }, times_of(limiter, 5))
  end)

  it("holds waiting takes for the longest pause, and counts the window from when they return", function()
    local limiter = jobs.rate_limit(2, 100)
    tide.set_timeout(50, function()
      limiter:pause(500)
      limiter:pause(10)
    end)
    assert.same({ 0, 0, 550, 550, 650 }, times_of(limiter, 5))
  end)

  it("counts nothing for a cancelled take, and leaves no timer", function()
    local limiter = jobs.rate_limit(1, 100)
    limiter:take()
    loop.raises("ETIMEDOUT", tide.timeout, 30, times_of, limiter, 3)
    assert.same({}, tide.active())
    assert.same({ 70 }, times_of(limiter, 1))
  end)

  it("does not catch up after the loop was held up", function()
    clock.real()
    tide.set_immediate(loop.spin, 30)
    local times = times_of(jobs.rate_limit(1, 10), 4)
    assert.is_true(times[4] >= 50)
  end)

  it("refuses wrong arguments", function()
    loop.raises("EINVAL", jobs.rate_limit, 0, 100)
    loop.raises("EINVAL", jobs.rate_limit, 1, 0)
    local limiter = jobs.rate_limit(1, 1)
    loop.raises("EINVAL", limiter.pause, limiter, "10")
  end)
end)
