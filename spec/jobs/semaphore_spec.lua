local clock = require "tide.clock"
local jobs = require "tide.jobs"
local loop = require "spec.support.loop"
local tide = require "tide"
local helpers = require "spec.jobs.helpers"

before_each(function() clock.virtual() end)
after_each(function() tide.events:remove_all_listeners() end)

describe("a semaphore", function()
  it("lets so many in at a time, in the order they came", function()
    local elapsed, semaphore = helpers.stopwatch(), jobs.semaphore(2)
    assert.same({ 0, 0, 10, 10, 20 }, jobs.map(helpers.range(5), function()
      local _ <close> = semaphore:acquire()
      local time = elapsed()
      tide.sleep(10)
      return time
    end))
  end)

  it("gains nothing from a permit that is closed twice", function()
    local semaphore = jobs.semaphore(1)
    local permit = semaphore:acquire()
    permit:close()
    permit:close()
    local _ <close> = semaphore:acquire()
    loop.raises("ETIMEDOUT", tide.timeout, 5, semaphore.acquire, semaphore)
  end)

  it("passes a permit over any number of waiters that were cancelled in the same turn", function()
    local semaphore = jobs.semaphore(1)
    local permit = semaphore:acquire()
    local crowd = tide.spawn(jobs.each, helpers.range(300), { concurrency = math.huge }, function()
      semaphore:acquire()
      error("a cancelled task got a permit")
    end)
    local last = tide.spawn(semaphore.acquire, semaphore)
    crowd:cancel()
    permit:close()
    last:await():close()
    loop.raises("ECANCELED", crowd.await, crowd)
  end)

  it("warns of a dropped permit, with its line, and keeps it taken", function()
    local warnings, semaphore = loop.collect("warning"), jobs.semaphore(1)
    semaphore:acquire():close()
    tide.spawn(function() semaphore:acquire() end):await()
    collectgarbage()
    assert.same({ 1, "ELEAK", loop.line(-2) }, { #warnings, warnings[1].code, warnings[1].where })
    loop.raises("ETIMEDOUT", tide.timeout, 5, semaphore.acquire, semaphore)
  end)

  it("refuses a wrong count, and a call with a dot", function()
    loop.raises("EINVAL", jobs.semaphore, 0)
    loop.raises("EINVAL", jobs.semaphore(1).acquire)
  end)
end)
