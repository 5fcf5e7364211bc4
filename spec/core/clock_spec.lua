local clock = require "tide.clock"
local core = require "tide.core"
local dns = require "tide.dns"
local fs = require "tide.fs"
local loop = require "spec.support.loop"
local script = require "spec.support.script"
local tide = require "tide"

local HOUR = loop.HOUR

-- Returns a function that gives the time since this call.
local function stopwatch(now)
  local start = now()
  return function() return now() - start end
end

describe("a virtual clock", function()
  local log, seen, elapsed

  local function start(options)
    clock.virtual(options)
    log, seen = loop.log()
    elapsed = stopwatch(tide.now)
  end

  local function log_time(name)
    log(("%s@%g"):format(name, elapsed()))
  end

  describe("that moves by itself", function()
    before_each(function() start() end)

    it("stands still while the script works", function()
      local time = tide.time()
      loop.spin(3)
      loop.turn()
      assert.same({ 0, time }, { elapsed(), tide.time() })
    end)

    it("gets through an hour of delays within the test's few real seconds", function()
      local wall = stopwatch(tide.time)
      for _ = 1, 3600 do
        tide.sleep(1000)
      end
      assert.same({ HOUR, HOUR }, { elapsed(), wall() })
    end)

    it("runs timeouts, intervals and sleeps at exactly their times", function()
      local interval = tide.set_interval(400, log_time, "interval")
      tide.set_timeout(1000, interval.cancel, interval)
      tide.set_timeout(500.5, log_time, "timeout")
      tide.spawn(tide.sleep, 700):next(function() log_time("sleep") end)
      tide.run()
      assert.same({ "interval@400", "timeout@500.5", "sleep@700", "interval@800" }, seen)
    end)

    it("is never early for delays that a float cannot hold", function()
      for index = 1, 200 do
        local delay, since = 1 + index / 7, stopwatch(tide.now)
        tide.sleep(delay)
        assert.is_true(since() >= delay)
      end
    end)

    it("ends a script's timeout", function()
      loop.raises("ETIMEDOUT", tide.timeout, HOUR, tide.sleep, 2 * HOUR)
      assert.equal(HOUR, elapsed())
    end)

    it("leaves tide's own timeouts real", function()
      core.real_timeout(60 * 1000, tide.sleep, HOUR)
      local real = stopwatch(core.real_now)
      loop.raises("ETIMEDOUT", core.real_timeout, 10, tide.sleep, math.huge)
      assert.is_true(real() >= 10)
      assert.equal(HOUR, elapsed())
    end)

    it("jumps only after ticks, microtasks and chains of immediates", function()
      tide.set_timeout(1, log_time, "timeout")
      for _ = 1, 50 do
        loop.turn()
      end
      tide.next_tick(log_time, "tick")
      tide.run()
      assert.same({ "tick@0", "timeout@1" }, seen)
    end)

    it("waits for files and lookups on the pool", function()
      local path, data = script.temp_dir() .. "/file", ("x"):rep(1 << 20)
      tide.timeout(1, function()
        fs.write_file(path, data)
        local file <close> = fs.open(path, "r")
        assert.is_true(data == file:read("a"))
        assert.is_string(dns.lookup("localhost"))
      end)
      fs.stat(path, function() log_time("stat") end)
      tide.sleep(1)
      assert.same({ "stat@0" }, seen)
    end)

    it("starts the wall clock where it is told, and sleep_until follows that", function()
      clock.virtual({ start = 86400000 })
      assert.equal(86400000, tide.time())
      tide.sleep_until(86400000 + 24 * HOUR)
      assert.same({ 86400000 + 24 * HOUR, 24 * HOUR }, { tide.time(), elapsed() })
    end)

    it("starts the wall clock at the real time by default", function()
      assert.is_true(math.abs(tide.time() / 1000 - os.time()) < 60)
    end)

    it("does not jump for a timer that keeps nothing alive", function()
      local _ <close> = tide.set_interval(10, log, "interval"):unref()
      tide.run()
      loop.raises("EDEADLK", function() loop.deferred():await() end)
      assert.same({ {}, 0 }, { seen, elapsed() })
    end)

    it("takes a delay of centuries for never, so that time stays exact", function()
      for _, delay in ipairs({ 2 ^ 53, math.maxinteger, 1e300, math.huge }) do
        loop.raises("ETIMEDOUT", core.real_timeout, 2, tide.sleep, delay)
      end
      assert.equal(0, elapsed())
    end)
  end)

  describe("while I/O is open", function()
    local watcher

    before_each(function() watcher = fs.watch(script.temp_dir()) end)
    after_each(function() watcher:close() end)

    for settle, options in pairs({ [20] = {}, [60] = { settle = 60 } }) do
      it("jumps after " .. settle .. " quiet ms of real time", function()
        start(options)
        local real = stopwatch(core.real_now)
        tide.sleep(HOUR)
        tide.sleep(HOUR)
        assert.is_true(real() >= 2 * settle)
      end)
    end

    it("jumps though real timers keep waking the loop", function()
      start()
      local sleeper = tide.spawn(tide.sleep, HOUR)
      repeat core.real_sleep(2) until sleeper:status() ~= "pending"
      assert.equal(HOUR, elapsed())
    end)

    it("lets an event that comes within that time go first", function()
      start({ settle = 60 * 1000 })
      local folder = script.temp_dir()
      local other <close> = fs.watch(folder)
      local _ <close> = io.popen("sleep 0.05; touch " .. script.quote(folder .. "/file"))
      tide.timeout(1, other.wait, other, "change")
      assert.equal(0, elapsed())
    end)
  end)

  describe("that is moved by hand", function()
    before_each(function() start({ auto = false }) end)

    it("runs what falls due in order, up to the very end, and no more", function()
      tide.set_timeout(101, log_time, "late")
      tide.set_timeout(100, function() tide.set_immediate(log_time, "last") end)
      tide.spawn(function()
        for _ = 1, 2 do
          tide.sleep(30)
          log_time("sleep")
        end
      end)
      clock.advance(100)
      assert.same({ "sleep@30", "sleep@60", "last@100" }, seen)
      clock.advance(5)
      assert.same({ "late@101", 105 }, { seen[4], elapsed() })
    end)

    it("lets file calls end on the way, even in an advance of 0", function()
      tide.spawn(function()
        for _ = 1, 2 do
          fs.stat(".")
          log_time("stat")
          tide.sleep(10)
        end
      end)
      clock.advance(0)
      assert.same({ "stat@0" }, seen)
      clock.advance(20)
      assert.same({ "stat@0", "stat@10" }, seen)
    end)

    it("ends advances that overlap each at its own time", function()
      tide.spawn(clock.advance, 50):next(function() log_time("long") end)
      tide.spawn(clock.advance, 20):next(function() log_time("short") end)
      tide.run()
      assert.same({ "short@20", "long@50" }, seen)
    end)

    it("raises EDEADLK, with the line, from a sleep that nobody will end", function()
      local err, line = loop.raises("EDEADLK", function() tide.sleep(10) end), loop.line()
      loop.assert_mentions(line, err.message)
      loop.raises("EDEADLK", tide.run, tide.sleep, 10)
      assert.equal(0, elapsed())
    end)

    it("lets run return with timers still to come", function()
      tide.set_timeout(10, log_time, "timeout")
      tide.run()
      assert.same({}, seen)
      clock.advance(10)
      assert.same({ "timeout@10" }, seen)
    end)
  end)

  describe("coming and going", function()
    it("never has now() run backwards", function()
      local last = tide.now()
      for round = 1, 300 do
        if round % 3 == 0 then clock.real() else clock.virtual() end
        if round % 3 == 2 then tide.sleep(round * 1000 / 7) end
        local now = tide.now()
        assert.is_true(now >= last)
        last = now
      end
    end)

    it("takes over a real timer", function()
      local timer = tide.spawn(tide.sleep, HOUR)
      start()
      timer:await()
      assert.is_true(elapsed() <= HOUR and elapsed() > HOUR / 2)
    end)

    it("leaves a timer the time that it had left, and gives the wall clock back", function()
      start({ start = 0 })
      local timer = tide.spawn(tide.sleep, HOUR + 20)
      clock.advance(HOUR)
      local real = stopwatch(core.real_now)
      clock.real()
      timer:await()
      assert.is_true(real() >= 19.9)
      assert.is_true(math.abs(tide.time() / 1000 - os.time()) < 60)
    end)

    it("ends an advance that is under way", function()
      start()
      local advance = tide.spawn(clock.advance, HOUR)
      clock.real()
      advance:await()
      assert.is_true(elapsed() < HOUR)
    end)
  end)

  it("refuses wrong arguments, and stays real", function()
    loop.assert_mentions("speed", loop.raises("EINVAL", clock.virtual, { speed = 2 }))
    loop.assert_mentions("auto", loop.raises("EINVAL", clock.virtual, { auto = 1 }))
    loop.assert_mentions("settle", loop.raises("EINVAL", clock.virtual, { settle = -1 }))
    loop.assert_mentions("start", loop.raises("EINVAL", clock.virtual, { start = math.huge }))
    loop.raises("EINVAL", clock.virtual, 5)
    loop.assert_mentions("clock.virtual", loop.raises("EINVAL", clock.advance, 1))
    clock.virtual()
    for _, span in ipairs({ -1, 0 / 0, math.huge, 2 ^ 53, "1" }) do
      loop.raises("EINVAL", clock.advance, span)
    end
  end)
end)
