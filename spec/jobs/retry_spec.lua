local clock = require "tide.clock"
local jobs = require "tide.jobs"
local loop = require "spec.support.loop"
local tide = require "tide"
local helpers = require "spec.jobs.helpers"

before_each(function() clock.virtual() end)

-- Retries a function that always raises `err`, and gives the delays between its attempts.
local function delays_of(options, err)
  local delays, last = {}, nil
  assert.equal(err, loop.failure(jobs.retry, options, function(attempt)
    if last then delays[attempt - 1] = tide.now() - last end
    last = tide.now()
    error(err, 0)
  end))
  assert.equal(last, tide.now())
  return delays
end

describe("retry", function()
  it("returns all the results of the first attempt that succeeds, or of its promise", function()
    local function attempt(number)
      assert(number == 3)
      return number, nil, "c"
    end
    assert.same({ 3, nil, "c" }, { jobs.retry(attempt) })
    assert.same({ 3, nil, "c" }, { jobs.retry(tide.async(attempt)) })
  end)

  it("backs off, and raises the last error unchanged", function()
    loop.each_raised_value(function(value) assert.same({ 200, 400, 800, 1600 }, delays_of(nil, value)) end)
    assert.same({ 10, 30, 50 }, delays_of({ attempts = 4, delay = 10, factor = 3, max_delay = 50 }, "failed"))
    assert.equal(1, delays_of({ attempts = 1100, delay = 0 }, "failed")[1099])
  end)

  it("gives up at once on an error that is not retryable, or that retry_if refuses", function()
    assert.same({}, delays_of(nil, { retryable = false }))
    assert.same({ 200 }, delays_of({ retry_if = function(err, attempt) return err == "x" and attempt < 2 end }, "x"))
  end)

  it("waits at least retry_after, unless that is too long", function()
    assert.same({ 500, 500, 800, 1600 }, delays_of(nil, { retry_after = 500 }))
    assert.same({ 900000 }, delays_of({ attempts = 2, jitter = true }, { retry_after = 900000 }))
    assert.same({}, delays_of(nil, { retry_after = 900001 }))
    assert.same({}, delays_of({ max_retry_after = 10 }, { retry_after = 11 }))
    assert.same({ 200 }, delays_of({ attempts = 2 }, { retry_after = 0 / 0 }))
  end)

  it("lets EINTR, EUNHANDLED and its cancellation through", function()
    assert.same({}, delays_of(nil, { code = "EINTR" }))
    assert.same({}, delays_of(nil, { code = "EUNHANDLED" }))
    local attempt, retry_if = spy.new(loop.idle), spy.new(function() return true end)
    loop.raises("ETIMEDOUT", tide.timeout, 10, jobs.retry, { retry_if = retry_if }, attempt)
    assert.spy(attempt).called(1)
    assert.spy(retry_if).called(0)
  end)

  it("takes from its limiter before each attempt", function()
    assert.same({ 1000, 1000 }, delays_of({ attempts = 3, limiter = jobs.rate_limit(1, 1000) }, "failed"))
  end)

  it("pauses its limiter on a 429 or a retry_after, even at the last attempt", function()
    for pause, err in pairs { [200] = { status = 429 }, [5000] = { retry_after = 5000 }, [0] = { status = 503 } } do
      local elapsed, limiter = helpers.stopwatch(), jobs.rate_limit(100, 1)
      delays_of({ attempts = 1, limiter = limiter }, err)
      limiter:take()
      assert.equal(pause, elapsed())
    end
  end)

  describe("with jitter", function()
    local function two_at_once()
      return jobs.map({ 1, 2 }, function()
        local delays = delays_of({ attempts = 30, delay = 1000, factor = 1, jitter = true }, "failed")
        for i, delay in ipairs(delays) do
          assert.is_true(delay >= 500 and delay <= 1000)
          delays[i] = math.floor(delay)
        end
        return delays
      end)
    end

    it("spreads the delays, in the same way for each virtual run", function()
      local first = two_at_once()
      assert.not_same(first[1], first[2])
      assert.same(first, two_at_once())
    end)

    it("leaves math.random alone", function()
      math.randomseed(1)
      local expected = math.random(0)
      math.randomseed(1)
      two_at_once()
      assert.equal(expected, math.random(0))
    end)
  end)

  it("names a wrong option", function()
    for name, value in pairs { attempts = 0, delay = -1, factor = 0.5, jitter = 2, limiter = {}, tries = 3 } do
      loop.assert_mentions("'" .. name .. "'", loop.raises("EINVAL", jobs.retry, { [name] = value }, print))
    end
  end)
end)
