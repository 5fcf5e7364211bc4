local loop = require "spec.support.loop"
local runner = require "spec.support.runner"

require("tide.busted").timeout(150 * 1000)

-- Checks all that busted reports, and its exit status. Returns the messages by name.
local function assert_reports(expected, sources, ...)
  local lines, messages, result = runner.report(sources, ...)
  table.sort(expected)
  assert.same(expected, lines, result.stdout)
  assert.same({ "", table.concat(expected):find(" at %d") and 1 or 0 }, { result.stderr, result.code })
  return messages
end

describe("under the helper, a failed assertion", function()
  it("fails its test at its own line, wherever it runs, and the next test runs", function()
    assert_reports({
      "timer: failed at 2", "immediate: failed at 3", "tick: failed at 4", "task: failed at 5", "handler: failed at 6",
      "read: failed at 7", "listener: failed at 8", "main: failed at 9", "scope: failed at 10", "body: failed at 11",
      "next: passed",
    }, [[local function wrong() return 1, 2 end
      it("timer", function() tide.set_timeout(1, function() assert.equal(wrong()) end) tide.run() end)
      it("immediate", function() tide.set_immediate(function() assert.equal(wrong()) end) tide.sleep(1e6) end)
      it("tick", function() tide.next_tick(function() assert(false) end) tide.run() end)
      it("task", function() tide.spawn(function() tide.sleep(1) assert.equal(wrong()) end) tide.run() end)
      it("handler", function() tide.resolve():next(function() assert.equal(wrong()) end) tide.run() end)
      it("read", function() fs.stat(".", function() assert.equal(wrong()) end) tide.run() end)
      it("listener", function() tide.emitter():on(1, function() tide.sleep(1) assert.is_nil(1) end):emit(1) end)
      it("main", function() tide.run(function() tide.sleep(1) assert.equal(wrong()) end) end)
      it("scope", function() tide.scope(tide.spawn, function() tide.sleep(1) assert.equal(wrong()) end) end)
      it("body", function() tide.sleep(1) assert.equal(wrong()) end)
      it("next", function() tide.sleep(1) end)
    ]])
  end)

  it("fails a test that never joins the worklist whose job made it", function()
    assert_reports({ "unjoined: failed at 2", "joined: failed at 2", "next: passed" }, [[local list
      local function job() assert.equal(1, 2) end
      local function push() list = require("tide.jobs").worklist(job) list:push(1) end
      setup(function() tide.events:on("warning", type) end)
      it("unjoined", function() push() finally(function() tide.sleep(1) list:close() end) end)
      it("joined", function() push() list:join() end)
      it("next", function() tide.sleep(1) end)
    ]])
  end)

  it("fails a test that forgets to run the loop", function()
    local messages = assert_reports({ "forgets: failed at 3", "next: passed" }, [[
      it("forgets", function()
        tide.set_timeout(20, function()
          assert.equal("expected", "actual")
        end)
      end)
      it("next", function() tide.run() end)
    ]])
    assert.matches("1_spec.lua:3: Expected objects to be equal.*actual", messages.forgets)
  end)

  it("cannot be hidden by a pcall or a listener", function()
    assert_reports({
      "wait: failed at 1", "run: failed at 1", "listener: failed at 1", "second: failed at 1", "main: failed at 1",
      "plain error: error at 8", "expected error: passed",
    }, [[local function fail() assert.is_true(false) end
      local function fail_twice() tide.spawn(function() pcall(tide.sleep, 1e6) fail() end) error("first") end
      it("wait", function() tide.set_immediate(fail) pcall(tide.sleep, 1e6) end)
      it("run", function() tide.set_immediate(fail) pcall(tide.run) end)
      it("listener", function() tide.events:on("error", function() end) tide.set_immediate(fail) tide.run() end)
      it("second", function() tide.events:on("warning", type) pcall(tide.scope, fail_twice) end)
      it("main", function() pcall(tide.run, fail) end)
      it("plain error", function() tide.set_immediate(function() error("boom") end) pcall(tide.sleep, 1e6) end)
      it("expected error", function() tide.set_immediate(error, "boom") assert.has_error(tide.run) end)
    ]])
  end)
end)

describe("under the helper,", function()
  it("other errors are errors, at their line, whatever their value", function()
    local messages = assert_reports({
      "text: error at 1", "table: error at 2", "nil: error at 3", "tide's: error at 4", "later: pending",
    }, [[
      it("text", function() tide.set_immediate(function() error("boom") end) end)
      it("table", function() tide.set_immediate(function() error({ reason = "boom" }) end) end)
      it("nil", function() tide.set_immediate(function() error() end) end)
      it("tide's", function() fs.read_file("missing") end)
      it("later", function() tide.sleep(1); _ENV.pending "later" end)
    ]])
    loop.assert_mentions("boom", messages.table)
    loop.assert_mentions("ENOENT", messages["tide's"])
  end)

  it("three files that each require tide have one loop and one type of promise", function()
    local source = [[
      it("shares", function()
        local registry = debug.getregistry()
        registry.first = registry.first or { promise = tide.resolve(7), events = tide.events }
        collectgarbage()
        assert.equal(registry.first.events, tide.events)
        assert.same({ 7 }, tide.all({ registry.first.promise }):await())
        assert.equal("directory", fs.stat(".").type)
      end)
    ]]
    assert_reports({ "shares: passed", "shares: passed", "shares: passed" }, { source, source, source })
  end)

  it("a retry test whose delays add up to an hour passes in its time, with no flushing", function()
    assert_reports({ "retries: passed" }, [[
      it("retries", function()
        clock.virtual()
        local start = tide.now()
        local function send(attempt) fs.stat(".") return attempt == 5 or error("busy") end
        for attempt = 1, 5 do
          if pcall(send, attempt) then break end
          tide.sleep(120000 << attempt)
        end
        assert.equal(3600000, tide.now() - start)
      end)
    ]])
  end)

  it("every hook may wait, and so may finally", function()
    assert_reports({ "block test: passed", "order: passed" }, [[
      local seen = {}
      local function step(name) return function() tide.sleep(1) seen[#seen + 1] = name end end
      describe("block", function()
        setup(step "setup") lazy_setup(step "lazy") before_each(step "before")
        teardown(step "teardown") lazy_teardown(step "lazy_end") after_each(step "after")
        it("test", function() finally(step "finally") step "test"() end)
      end)
      it("order", function()
        assert.equal("setup lazy before test finally after lazy_end teardown", table.concat(seen, " "))
      end)
    ]])
  end)

  it("a failure is charged to the hook or the test that caused it", function()
    assert_reports({
      "a setup: error at 1", "b before_each: error at 2", "c test: failed at 4", "d test: passed",
      "d after_each: error at 5", "e: error at 6", "next: passed",
    }, [[
      describe("a", function() setup(function() fs.stat("missing") end) it("test", print) end)
      describe("b", function() before_each(function() fs.stat("missing") end) it("test", print) end)
      describe("c", function() after_each(function() tide.sleep(20) end)
        it("test", function() tide.set_timeout(1, function() assert.is_nil(1) end) end) end)
      describe("d", function() after_each(function() assert.is_nil(1) end) it("test", function() end) end)
      it("e", function() finally(function() fs.stat("missing") end) end)
      it("next", function() tide.sleep(1) end)
    ]])
  end)

  it("work left running fails its test with the line that made it, and is cleared", function()
    local messages = assert_reports({ "leaks: failed at 4", "brief: passed", "tidied test: passed", "next: passed" }, [[
      local closed
      local function work() closed = select(2, pcall(tide.sleep, 1e6)).code end
      it("leaks", function()
        tide.spawn(work)
        tide.set_interval(5, function() end)
        fs.watch(".")
      end)
      it("brief", function() tide.set_timeout(20, function() end) tide.set_interval(1, os.time):unref() end)
      describe("tidied", function()
        local timer
        after_each(function() timer:cancel() end)
        it("test", function() timer = tide.set_timeout(1e6, print) end)
      end)
      it("next", function() assert.same({ "ECANCELED", {} }, { closed, tide.active() }) end)
    ]])
    for _, place in ipairs({ "sleep at %S*1_spec.lua:4", "interval at %S*1_spec.lua:5", "at %S*1_spec.lua:6" }) do
      assert.matches(place, messages.leaks)
    end
  end)

  for _, hook in ipairs({ "setup", "lazy_setup" }) do
    it("what a " .. hook .. " made lives until its teardown, and run does not wait for it", function()
      assert_reports({
        "block inner runs: passed", "block fails: error at 12", "block alive: passed", "gone: passed",
      }, [[
        local ticks, warnings = 0, function() return tide.events:listener_count("warning") end
        local function check_alive()
          local before = ticks
          tide.sleep(1e6)
          assert.same({ before + 10, 1, true }, { ticks, warnings(), tide.time() < 1e9 })
        end
        describe("block", function() ]] .. hook .. [[(function()
            clock.virtual({ start = 0 }) tide.events:on("warning", print)
            tide.set_interval(1e5, function() ticks = ticks + 1 end) clock.advance(1)
          end)
          describe("inner", function() it("runs", function() tide.run() clock.real() end) end)
          it("fails", function() tide.run(function() error("boom") end) end)
          it("alive", check_alive)
          teardown(check_alive)
        end)
        it("gone", function() assert.same({ {}, 0, true }, { tide.active(), warnings(), tide.time() > 1e12 }) end)
      ]])
    end)
  end

  it("the clock is real after a test, and its listeners are gone", function()
    assert_reports({ "passes: passed", "fails: error at 2", "next: passed" }, [[
      it("passes", function() clock.virtual({ start = 0 }) tide.events:on("error", print) end)
      it("fails", function() assert(tide.time() > 1e12) clock.virtual({ auto = false }) tide.sleep(1) end)
      it("next", function()
        local start = require("system").monotime()
        tide.sleep(20)
        assert.is_true(require("system").monotime() - start >= 0.019)
        assert.same({}, tide.events:event_names())
      end)
    ]])
  end)

  it("a stuck test times out after 5 s of real time", function()
    local messages = assert_reports({ "stuck: error at 1", "next: passed" }, [[
      it("stuck", function() tide.sleep(math.huge) end)
      it("next", function() tide.sleep(1) end)
    ]])
    loop.assert_mentions("ETIMEDOUT: not done after 5000 ms", messages.stuck)
  end)

  it("a test times out however it is stuck or busy, and whatever it catches", function()
    local messages = assert_reports({
      "busy: error at 1", "callback: error at 2", "catches: error at 3", "ticks: error at 4", "virtual: error at 5",
      "run: error at 6", "shield: error at 7", "waits: error at 8", "next: passed",
    }, [[
      it("busy", function() timeout(50) while true do end end)
      it("callback", function() timeout(50) tide.next_tick(function() while true do end end) tide.run() end)
      it("catches", function() timeout(50) while true do pcall(function() while true do end end) end end)
      it("ticks", function() timeout(50) local function f() tide.next_tick(f) end f() tide.sleep(1) end)
      it("virtual", function() timeout(50) clock.virtual() while true do tide.sleep(1000) end end)
      it("run", function() timeout(50) pcall(tide.run, function() tide.sleep(1e6) end) end)
      it("shield", function() timeout(50) tide.spawn(tide.shield, tide.sleep, 1e6):await() end)
      it("waits", function() timeout(50) while true do pcall(tide.sleep, 1e6) end end)
      it("next", function() tide.sleep(100) assert.same({}, tide.active()) end)
    ]])
    for name, message in pairs(messages) do
      assert.matches("not done after 50 ms", message, name)
    end
  end)

  it("a timeout that a block sets holds for its tests and hooks alone", function()
    assert_reports({ "short test: error at 3", "short teardown: error at 4", "next: passed" }, [[
      describe("short", function()
        timeout(50)
        it("test", function() tide.sleep(2000) end)
        teardown(function() tide.sleep(2000) end)
      end)
      it("next", function() tide.sleep(100) end)
    ]])
  end)
end)

describe("with the helper, busted's", function()
  local SAMPLE = [[
    it("good", function() tide.sleep(1) end)
    it("bad #late", function() tide.set_timeout(1, function() assert.equal(1, 2) end) end)
    describe("block", function() it("fine", function() fs.stat(".") end) end)
  ]]
  local ALL = { "good: passed", "bad #late: failed at 2", "block fine: passed" }

  it("--shuffle reports the same", function()
    for seed = 1, 3 do
      assert_reports(ALL, SAMPLE, "--shuffle", "--seed=" .. seed)
    end
  end)

  it("--repeat reports each round", function()
    local result = runner.run(SAMPLE, "--repeat=3", "--output=plainTerminal")
    assert.equal(3, select(2, result.stdout:gsub("2 successes / 1 failure / 0 errors", "")), result.stdout)
    assert.equal(1, result.code)
  end)

  it("filters pick tests", function()
    assert_reports({ "good: passed", "block fine: passed" }, SAMPLE, "--exclude-tags=late")
    assert_reports({ "block fine: passed" }, SAMPLE, "--filter=fine")
    assert_reports({ "good: passed", "bad #late: failed at 2" }, SAMPLE, "--no-keep-going")
  end)

  it("--list names each test once", function()
    assert.matches("^good\nbad #late\n%S+:3: block fine\n$", runner.run(SAMPLE, "--list").stdout)
  end)

  it("TAP output has one line for each test", function()
    local result = runner.run(SAMPLE, "--output=TAP")
    local lines = "^ok 1 %- good\nnot ok 2 %- bad #late\n.*1_spec.lua:2: .*\nok 3 %- block fine\n1%.%.3\n$"
    assert.matches(lines, result.stdout)
    assert.equal(1, result.code)
  end)

  it("junit output puts the failure in its test", function()
    local result = runner.run(SAMPLE, "--output=junit")
    assert.matches("name=.bad #late.[^>]*>%s*<failure>[^<]*1_spec.lua:2: ", result.stdout)
    assert.equal(3, select(2, result.stdout:gsub("<testcase ", "")))
    assert.equal(1, select(2, result.stdout:gsub("<failure>", "")))
  end)

  for name, body in pairs({
    ["a wait"] = "tide.set_immediate(ready) tide.sleep(1e6)",
    ["a run inside a pcall"] = "tide.set_immediate(ready) pcall(tide.run)",
    ["busy code"] = "ready() while true do os.time() end",
  }) do
    it("run ends at Ctrl-C during " .. name .. ", after the clean-up", function()
      local child <close> = runner.start(([[
        local function ready() print("ready") io.stdout:flush() end
        timeout(1e6)
        it("stuck", function()
          tide.run()
          tide.spawn(function() pcall(tide.sleep, 1e6) print("cleaned") end)
          %s
        end)
        it("next", function() print("went on") end)
      ]]):format(body), "--output=json")
      assert.equal("ready", child:read_line())
      child:kill("INT")
      local result = child:finish()
      assert.same({ "ready\ncleaned\n", 130 }, { result.stdout, result.code })
    end)
  end
end)
