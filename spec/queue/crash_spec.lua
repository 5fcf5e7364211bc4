-- Real processes that are killed and paused. TIDE_KILLS=200 makes the long run, and TIDE_SEED picks other moments.
local tide, fs, process, queue = require "tide", require "tide.fs", require "tide.process", require "tide.queue"
local List, Set = require "pl.List", require "pl.Set"
local notify = require "spec.support.notify"
local redis = require "spec.support.redis"
local script = require "spec.support.script"

local KILLS, SEED = tonumber(os.getenv("TIDE_KILLS")) or 15, tonumber(os.getenv("TIDE_SEED")) or 1
local CONCURRENCY = 4

require("tide.busted").timeout(120000 + 3000 * KILLS)

-- Each `note` is one write to a file, so a kill loses none that was made.
local PRELUDE = [[
  local tide, queue = require "tide", require "tide.queue"
  local target, log = arg[1], assert(io.open(arg[2], "a"))
  local function note(...) assert(log:write(table.concat({ ... }, " ") .. "\n"):flush()) end
  local function say(text) io.stdout:write(text, "\n"):flush() end
  tide.run(function()
    local jobs <close> = queue.open(target, "crash")
    jobs:on("completed", function(job) note("stored", job.id) end)
    %s
  end)
]]

local PRODUCER = [[
  say("ready")
  for lane = 1, 3 do
    tide.spawn(function()
      for n = 1, math.maxinteger do
        note("added", (jobs:add(n, { id = ("%s-%d-%d"):format(arg[3], lane, n), attempts = 1000 })))
        tide.sleep(5)
      end
    end)
  end
  tide.sleep(1e9)
]]

-- The lease is long, so that a busy machine does not make a live worker lose it.
local WORKER = [[
  say("ready")
  local options = { concurrency = ]] .. CONCURRENCY .. [[, lease = 5000, until_empty = arg[3] == "finish" }
  jobs:process(options, function(n, job)
    note("began", job.id, job.attempt)
    tide.sleep(n % 20)
    note("ended", job.id)
  end)
]]

local function start(body, target, word)
  local folder = script.temp_dir()
  fs.write_file(folder .. "/script.lua", PRELUDE:format(body))
  local child = process.spawn({
    "env", "LUA_PATH=" .. script.root .. "/lua/?.lua", "LUA_CPATH=" .. script.build .. "/?.so",
    script.interpreter, folder .. "/script.lua", target, folder .. "/log", word,
  }, { stderr = "pipe" })
  return { child = child, log = folder .. "/log" }
end

local function hear(member, line)
  assert.equal(line, member.child.stdout:read("l") or member.child.stderr:read("a"))
  return member
end

local function ending(member)
  local child <close> = member.child
  local stderr = child.stderr:read("a")
  assert.not_matches("Sanitizer", stderr)
  local status = child:wait()
  return status.signal or status.code, stderr
end

local function kill(member)
  member.child:kill("KILL")
  member.was_killed = true
  local status, stderr = ending(member)
  assert.equal("KILL", status, stderr)
end

local function notes(member, kind)
  local found = List()
  for id, number in ("\n" .. fs.read_file(member.log)):gmatch("\n" .. kind .. " (%S+) ?(%d*)%f[\n]") do
    found:append({ id = id, attempt = tonumber(number), member = member })
  end
  return found
end

local function ids(members, kind)
  local set = {}
  for _, member in ipairs(members) do
    for note in notes(member, kind):iter() do
      set[note.id] = (set[note.id] or 0) + 1
    end
  end
  return set
end

-- Gives the runs of jobs that were followed by another.
local function superseded_runs(members)
  local latest, superseded, runs = {}, List(), List()
  for member in members:iter() do
    runs:extend(notes(member, "began"))
  end
  for run in runs:sort(function(a, b) return a.attempt < b.attempt end):iter() do
    if latest[run.id] then superseded:append(latest[run.id]) end
    latest[run.id] = run
  end
  return superseded
end

local function add_all(jobs, count, options)
  tide.all(List.range(1, count):map(function(n)
    return tide.spawn(jobs.add, jobs, n, { id = n, attempts = options and options.attempts })
  end)):await()
end

local function counts(dead)
  return { waiting = 0, delayed = 0, active = 0, dead = dead }
end

for _, store in ipairs({ "SQLite", "Redis" }) do
  describe("a queue on " .. store, function()
    local target, server

    before_each(function()
      math.randomseed(SEED)
      server = store == "Redis" and redis.start() or nil
      target = server and server.url or script.temp_dir() .. "/queue.db"
    end)

    after_each(function()
      if server then server:stop() end
    end)

    it(("loses no job in %d kills, and repeats only those in flight"):format(KILLS), function()
      local all, running = List(), {}
      local function fill(place)
        running[place] = start(place <= 2 and PRODUCER or WORKER, target, "p" .. #all)
        all:append(hear(running[place], "ready"))
      end
      List.range(1, 4):foreach(fill)
      for _ = 1, KILLS do
        local place = math.random(4)
        tide.sleep(math.random(0, 60))
        kill(running[place])
        fill(place)
      end
      List(running):foreach(kill)
      local last = start(WORKER, target, "finish")
      assert.same({ 0, "" }, { ending(last) })
      all:append(last)

      local ended, stored, added = ids(all, "ended"), ids(all, "stored"), 0
      for id in pairs(ids(all, "added")) do
        added = added + 1
        assert.is_truthy(ended[id], id .. " was lost")
        assert.is_true((stored[id] or 0) <= 1, id .. " was completed twice")
      end
      local repeated = superseded_runs(all)
      for run in repeated:iter() do
        local member = run.member
        member.stored, member.cut_off = member.stored or ids({ member }, "stored"), (member.cut_off or 0) + 1
        assert.is_true(member.was_killed and not member.stored[run.id], run.id .. " was not in flight at a kill")
        -- A handler's place is given to the next job while its outcome is being stored.
        assert.is_true(member.cut_off <= 2 * CONCURRENCY)
      end
      assert.is_true(added > KILLS)
      local jobs <close> = queue.open(target, "crash")
      assert.same(counts(0), jobs:counts())
      if os.getenv("TIDE_KILLS") then print(("%s: %d jobs added, %d runs repeated"):format(store, added, #repeated)) end
    end)

    it("has four workers run each job exactly once", function()
      local jobs <close> = queue.open(target, "crash")
      add_all(jobs, 400)
      -- No job ends before all four workers have one.
      local workers = List.range(1, 4):map(function()
        return start([[
          local all_have_begun = tide.spawn(function() require("tide.process").stdin:read("l") end)
          local has_begun = false
          jobs:process({ until_empty = true, lease = 100000 }, function(_, job)
            note("began", job.id)
            has_begun = has_begun or say("begun") or true
            all_have_begun:await()
          end)
        ]], target)
      end)
      workers:foreach(hear, "begun")
      workers:foreach(function(worker) worker.child.stdin:close() end)
      workers:foreach(function(worker) assert.same({ 0, "" }, { ending(worker) }) end)
      local once = {}
      for n = 1, 400 do
        once[tostring(n)] = 1
      end
      assert.same({ once, once, counts(0) }, { ids(workers, "began"), ids(workers, "stored"), jobs:counts() })
    end)

    for outcome, ending_of_handler in pairs({ success = "return", failure = "error({ retryable = false })" }) do
      it("ignores the late " .. outcome .. " of a worker that was paused past its lease", function()
        local jobs <close> = queue.open(target, "crash")
        jobs:add("work", { id = "only" })
        -- It stops itself, at a moment when it is not writing: a paused writer would keep the lock on an SQLite file.
        local paused = start([[
          jobs:process({ lease = 1000, concurrency = 1 }, function()
            jobs:counts()
            os.execute("kill -STOP $PPID; echo paused")
            jobs:close()
            ]] .. ending_of_handler .. [[

          end)
        ]], target)
        hear(paused, "paused")
        local seen
        jobs:process({ until_empty = true, lease = 100000 }, function(_, job)
          paused.child:kill("CONT")
          local status, stderr = ending(paused)
          seen = { job.attempt, status, stderr:match("ELEASE"), jobs:state("only"), #notes(paused, "stored") }
        end)
        assert.same({ 2, 0, "ELEASE", "active", 0 }, seen)
        assert.same({ "done", counts(0) }, { jobs:state("only"), jobs:counts() })
      end)
    end

    it("ends a job that kills its worker as dead, and does the others", function()
      local jobs <close> = queue.open(target, "crash")
      add_all(jobs, 30, { attempts = 3 })
      assert.same({ "waiting" }, { jobs:state(5), jobs:state("unheard of") })
      local workers = List()
      repeat
        workers:append(start([[
          jobs:process({ lease = 1500, until_empty = true }, function(n, job)
            note("began", job.id)
            if n == 5 then os.execute("kill -KILL $PPID") end
          end)
        ]], target))
      until ending(workers[#workers]) ~= "KILL"
      assert.same({ 4, 3, counts(1) }, { #workers, ids(workers, "began")["5"], jobs:counts() })
      for n = 1, 30 do
        assert.equal(n == 5 and "dead" or "done", jobs:state(n))
      end
      assert.matches("ELEASE", jobs:dead()[1].error)
    end)

    it("lets notify.lua, killed again and again, deliver every line", function()
      local kills = KILLS // 5
      local texts, kill_at, child = notify.texts(1, 20 * kills + 20), nil, nil
      local hook <close> = notify.webhook(function(_, n)
        if n ~= kill_at then return nil end
        child:kill("KILL")
        -- Every other time, the request that the kill cuts off is not taken.
        return n % 2 == 0 and notify.busy(503) or nil
      end)
      local content = notify.lines_for(texts)
      local options = { "--queue", target, "--lease=5000", "--concurrency=" .. CONCURRENCY, WEBHOOK_URL = hook.url }
      for _ = 1, kills do
        kill_at = #hook.bodies + CONCURRENCY + math.random(10)
        child = notify.start(content, options)
        assert.equal("KILL", (ending({ child = child })))
      end
      kill_at = nil
      local result = notify.run(content, options)
      assert.same({ 0, "" }, { result.code, result.stdout })
      assert.matches(#texts .. " delivered, 0 not sent, 0 unknown", result.stderr)
      assert.same(texts, List(Set.values(Set(hook.taken))):sorted())
      assert.is_true(#hook.taken <= #texts + 2 * CONCURRENCY * kills)
      if os.getenv("TIDE_KILLS") then print(("%s: %d lines, %d arrivals"):format(store, #texts, #hook.taken)) end
    end)
  end)
end
