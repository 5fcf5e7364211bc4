local loop = require "spec.support.loop"
local tide = require "tide"

local HOUR = loop.HOUR

describe("the clocks", function()
  it("give now() as a float of milliseconds that never runs backwards", function()
    local start = tide.now()
    assert.equal("float", math.type(start))
    local last, has_fraction = start, false
    for _ = 1, 1000 do
      local now = tide.now()
      assert.is_true(now >= last)
      last, has_fraction = now, has_fraction or now % 1 ~= 0
    end
    assert.is_true(has_fraction)
    loop.spin(20)
    assert.is_true(tide.now() - start >= 19)
  end)

  it("give time() as a float of milliseconds since 1970", function()
    local before, time, after = os.time(), tide.time(), os.time()
    assert.equal("float", math.type(time))
    assert.is_true(time >= (before - 1) * 1000 and time <= (after + 2) * 1000)
  end)
end)

describe("a scheduled callback", function()
  local schedulers = {
    set_timeout = function(...) tide.set_timeout(1, ...) end,
    set_immediate = tide.set_immediate,
    next_tick = tide.next_tick,
    queue_microtask = tide.queue_microtask,
  }
  for name, schedule in pairs(schedulers) do
    it("of " .. name .. " runs once, later, with its arguments and their nils", function()
      local log, seen = loop.log()
      local function record(...) log(table.pack(...)) end
      schedule(record)
      schedule(record, nil)
      schedule(record, 1, nil, "three", nil)
      assert.same({}, seen)
      tide.run()
      assert.same({ { n = 0 }, { n = 1 }, { 1, nil, "three", n = 4 } }, seen)
    end)

    it("of " .. name .. " takes thousands of arguments", function()
      local count
      schedule(function(...) count = select("#", ...) end, table.unpack({}, 1, 5000))
      tide.run()
      assert.equal(5000, count)
    end)

    it("of " .. name .. " is kept until it has run, and no longer", function()
      local held, got = setmetatable({}, { __mode = "k" }), nil
      local function arm()
        local argument = { "value" }
        local function callback(value) got = value[1] .. #argument end
        held[argument], held[callback] = true, true
        schedule(callback, argument)
      end
      arm()
      collectgarbage()
      tide.run()
      collectgarbage()
      collectgarbage()
      assert.equal("value1", got)
      assert.is_nil(next(held))
    end)
  end
end)

describe("timers and immediates", function()
  local makers = {
    timeout = function(...) return tide.set_timeout(1, ...) end,
    interval = function(...) return tide.set_interval(1, ...) end,
    immediate = tide.set_immediate,
  }
  for name, make in pairs(makers) do
    describe("(" .. name .. ")", function()
      it("are userdata whose methods chain", function()
        local handle = make(error)
        assert.equal("userdata", type(handle))
        assert.is_true(handle:has_ref())
        assert.equal(handle, handle:unref():unref())
        assert.is_false(handle:has_ref())
        assert.equal(handle, handle:ref())
        assert.is_true(handle:has_ref())
        assert.equal(handle, handle:cancel())
      end)

      it("never run once cancelled, which may be done twice", function()
        local log, seen = loop.log()
        make(log, "ran"):cancel():cancel()
        tide.sleep(5)
        assert.same({}, seen)
      end)

      it("are cancelled by <close>", function()
        local log, seen = loop.log()
        do
          local _ <close> = make(log, "ran")
        end
        tide.sleep(5)
        assert.same({}, seen)
      end)

      it("can be cancelled by an earlier callback of the same phase", function()
        local log, seen = loop.log()
        local first, second
        first = make(function()
          log("first")
          first:cancel()
          second:cancel()
        end)
        second = make(log, "second")
        loop.spin(3)
        tide.run()
        assert.same({ "first" }, seen)
      end)

      it("do not keep the loop alive after unref", function()
        local log, seen = loop.log()
        local _ <close> = make(log, "ran"):unref()
        tide.run()
        assert.same({}, seen)
      end)

      it("still run after unref while something else keeps the loop alive", function()
        local log, seen = loop.log()
        local _ <close> = make(log, "ran"):unref()
        tide.sleep(2)
        tide.sleep(2)
        assert.equal("ran", seen[1])
      end)

      it("keep the loop alive again after ref", function()
        local handle, ran
        handle = make(function()
          ran = true
          handle:cancel()
        end)
        handle:unref():ref():ref()
        tide.run()
        assert.is_true(ran)
      end)

      it("leave other work alone when they are used after their end", function()
        local log, seen = loop.log()
        local old
        old = make(function() old:cancel() end)
        tide.run()
        tide.set_timeout(2, log, "other")
        old:unref():cancel()
        tide.run()
        old:ref()
        tide.run()
        assert.same({ "other" }, seen)
      end)

      it("let go of their callback when cancelled and dropped", function()
        local held = setmetatable({}, { __mode = "k" })
        local function arm()
          local argument = {}
          held[argument] = true
          make(print, argument):cancel()
        end
        arm()
        collectgarbage()
        collectgarbage()
        assert.is_nil(next(held))
      end)
    end)
  end

  it("differ in that an immediate has no refresh", function()
    assert.is_nil(tide.set_immediate(error):cancel().refresh)
  end)
end)

describe("a timer", function()
  local function time_to_fire(ms)
    local start, elapsed = tide.now(), nil
    tide.set_timeout(ms, function() elapsed = tide.now() - start end)
    tide.sleep(ms)
    return elapsed
  end

  it("of 200 ms is not early when it is armed after 300 ms of busy work", function()
    tide.run(function()
      tide.sleep(1)
      loop.spin(300)
      assert.is_true(time_to_fire(200) >= 200)
    end)
  end)

  it("keeps the fraction of its delay", function()
    for _ = 1, 20 do
      assert.is_true(time_to_fire(1.5) >= 1.5)
    end
  end)

  it("takes a delay below 1 as 1", function()
    local log, seen = loop.log()
    local delays = { 1, 0, -1, 0.5, -math.huge, math.mininteger, 1.0 }
    for _, delay in ipairs(delays) do
      local start = tide.now()
      tide.set_timeout(delay, function()
        assert.is_true(tide.now() - start >= 1)
        log(delay)
      end)
    end
    tide.run()
    assert.same(delays, seen)
  end)

  it("refuses NaN and what is no number", function()
    for _, name in ipairs({ "set_timeout", "set_interval", "sleep", "sleep_until", "timeout" }) do
      loop.assert_mentions("NaN", loop.raises("EINVAL", tide[name], 0 / 0, print))
      loop.assert_mentions("got boolean", loop.raises("EINVAL", tide[name], true, print))
      loop.assert_mentions("got string", loop.raises("EINVAL", tide[name], "10", print))
    end
  end)

  for _, delay in ipairs({ 2 ^ 31, 2 ^ 32 + 1, 2 ^ 53, math.maxinteger, 1e300, math.huge }) do
    it("really waits for a delay of " .. delay .. ", and keeps the loop alive", function()
      local log, seen = loop.log()
      local _ <close> = tide.set_timeout(delay, log, "timeout")
      local _ <close> = tide.set_interval(delay, log, "interval")
      local sleeper = tide.spawn(tide.sleep, delay)
      local promise, resolve = loop.deferred()
      tide.set_timeout(10, resolve):unref()
      promise:await()
      assert.same({}, seen)
      assert.equal("pending", sleeper:status())
      sleeper:cancel()
      loop.raises("ECANCELED", sleeper.await, sleeper)
    end)
  end

  it("fires after those of the same delay that were armed before it, sleeps too", function()
    local log, seen = loop.log()
    local expected = {}
    for index = 1, 1000 do
      expected[index] = index
      if index % 3 == 0 then
        tide.spawn(function()
          tide.sleep(2.0)
          log(index)
        end)
      else
        tide.set_timeout(2, log, index)
      end
    end
    tide.run()
    assert.same(expected, seen)
  end)

  it("fires in the order of deadlines, among many delays and cancellations", function()
    local timers, fired, kept = {}, {}, 0
    for index = 1, 500 do
      local delay = 1 + index * 37 % 101 / 4
      local timer = { earliest = tide.now() + delay }
      timer.handle = tide.set_timeout(delay, table.insert, fired, timer)
      timer.latest, timers[index] = tide.now() + delay, timer
    end
    for index, timer in ipairs(timers) do
      if index % 3 == 0 then
        timer.handle:cancel()
      else
        kept = kept + 1
      end
    end
    tide.run()
    assert.equal(kept, #fired)
    for index = 2, #fired do
      assert.is_true(fired[index - 1].earliest <= fired[index].latest)
    end
  end)

  it("starts its delay again on refresh, behind the timers of that delay", function()
    local log, seen = loop.log()
    local refreshed_at
    local timer = tide.set_timeout(20, function() log(tide.now() - refreshed_at >= 20) end)
    tide.set_timeout(20, log, "other")
    loop.spin(10)
    refreshed_at = tide.now()
    assert.equal(timer, timer:refresh())
    tide.run()
    assert.same({ "other", true }, seen)
  end)

  it("is armed again by refresh after it has fired, with its arguments", function()
    local log, seen = loop.log()
    local timer = tide.set_timeout(1, log, "fired")
    tide.run()
    collectgarbage()
    timer:refresh()
    tide.run()
    assert.same({ "fired", "fired" }, seen)
  end)

  it("can be refreshed by its own callback", function()
    local count, timer = 0, nil
    timer = tide.set_timeout(1, function()
      count = count + 1
      if count < 3 then
        timer:refresh()
      end
    end)
    tide.run()
    assert.equal(3, count)
  end)

  it("stays cancelled on refresh", function()
    local log, seen = loop.log()
    tide.set_timeout(1, log, "fired"):cancel():refresh()
    tide.sleep(5)
    assert.same({}, seen)
  end)

  it("stays unreferenced on refresh", function()
    local timer <close> = tide.set_timeout(HOUR, error):unref():refresh()
    assert.is_false(timer:has_ref())
    assert.same({}, tide.active())
  end)
end)

describe("an interval", function()
  -- Calls `fn(round, ...)` this many times.
  local function repeating(times, ms, fn, ...)
    local round, interval = 0, nil
    interval = tide.set_interval(ms, function(...)
      round = round + 1
      if round == times then
        interval:cancel()
      end
      fn(round, ...)
    end, ...)
    return interval
  end

  it("repeats with its arguments until it is cancelled, and is never early", function()
    local log, seen = loop.log()
    local start = tide.now()
    repeating(3, 5, function(round, word)
      assert.is_true(tide.now() - start >= 5 * round)
      log(word .. round)
    end, "round")
    tide.run()
    assert.same({ "round1", "round2", "round3" }, seen)
  end)

  it("counts from when its callback began", function()
    local log, seen = loop.log()
    repeating(2, 30, function(round)
      log("interval")
      if round == 1 then
        loop.spin(35)
        tide.set_timeout(20, log, "timeout")
      end
    end)
    tide.run()
    assert.same({ "interval", "interval", "timeout" }, seen)
  end)

  it("is re-armed when its callback first waits", function()
    local log, seen = loop.log()
    local second_round, resolve = loop.deferred()
    repeating(2, 1, function(round)
      if round == 1 then
        second_round:await()
      end
      log(round)
      resolve()
    end)
    tide.run()
    assert.same({ 2, 1 }, seen)
  end)

  it("does not make up for the rounds that it missed", function()
    local times = {}
    repeating(4, 10, function(round)
      times[round] = tide.now()
      if round == 1 then
        loop.spin(50)
        times.free = tide.now()
      end
    end)
    tide.run()
    assert.is_true(times[4] - times.free >= 20)
  end)

  it("goes on after an error that a listener takes", function()
    local errors = loop.collect("error")
    repeating(3, 1, error)
    tide.run()
    assert.same({ 1, 2, 3 }, errors)
  end)

  it("is armed once when its callback refreshes it", function()
    local log, seen = loop.log()
    local interval
    interval = repeating(3, 1, function(round)
      log(round)
      interval:refresh()
    end)
    tide.run()
    assert.same({ 1, 2, 3 }, seen)
  end)
end)

describe("sleeping", function()
  it("is never early in 500 sleeps of 2 ms", function()
    tide.run(function()
      for _ = 1, 500 do
        local start = tide.now()
        tide.sleep(2)
        assert.is_true(tide.now() - start >= 2)
      end
    end)
  end)

  it("lasts 1 ms at least", function()
    for _, ms in ipairs({ 0, -1, 0.1 }) do
      local start = tide.now()
      tide.sleep(ms)
      assert.is_true(tide.now() - start >= 1)
    end
  end)

  it("until a time ends no earlier by the wall clock", function()
    for _ = 1, 10 do
      local time = tide.time() + 3.5
      tide.sleep_until(time)
      assert.is_true(tide.time() >= time)
    end
  end)

  it("until a time that has passed still lets the loop run", function()
    local log, seen = loop.log()
    tide.next_tick(log, "tick")
    tide.sleep_until(0)
    assert.same({ "tick" }, seen)
  end)

  it("until math.huge lasts until it is cancelled", function()
    loop.raises("ETIMEDOUT", tide.timeout, 5, tide.sleep_until, math.huge)
  end)
end)
