-- Runs random trees of tasks, scopes, timeouts and shields beside a model of them, and checks the rules that have to
-- hold in whatever order they run.
local clock = require "tide.clock"
local loop = require "spec.support.loop"
local tide = require "tide"

setup(function() clock.virtual() end)

local SEEDS, STEPS, MAX_DEPTH = 300, 60, 6
local KINDS = {
  "sleep", "turn", "turn", "await", "spawn", "spawn", "spawn", "scope", "timeout", "shield", "pcall", "cancel", "fail",
}
local HAS_BODY = { spawn = true, scope = true, timeout = true, shield = true, pcall = true }

local function random_program(seed)
  math.randomseed(seed)
  local budget = STEPS
  local function body(depth)
    local steps = {}
    for index = 1, math.random(depth == 1 and 6 or 1, depth == 1 and 10 or 4) do
      if budget == 0 then
        break
      end
      budget = budget - 1
      local kind = KINDS[math.random(#KINDS)]
      local has_steps = HAS_BODY[kind] and depth < MAX_DEPTH
      steps[index] = { kind = kind, pick = math.random(1000), body = has_steps and body(depth + 1) or {} }
    end
    return steps
  end
  return body(1)
end

-- Whether `flag` is set on a node of the model, or on one above it with no shield between.
local function reaches(node, flag)
  while node and node.kind ~= "shield" do
    if node[flag] then
      return true
    end
    node = node.parent
  end
  return false
end

local function each_above(node, fn)
  while node do
    fn(node)
    node = node.parent
  end
end

local Trial = {}
Trial.__index = Trial

-- A failed check is noted, since an error raised inside the tree could be caught by it.
function Trial:check(holds, rule)
  if not holds then
    self.broken[#self.broken + 1] = rule
  end
end

function Trial:report(err)
  if self.reports[err] then
    self.reports[err] = self.reports[err] + 1
  else
    self:check(type(err) == "table" and (err.code == "ECANCELED" or err.code == "ETIMEDOUT"), tostring(err))
  end
end

function Trial:run(steps, node)
  for _, step in ipairs(steps) do
    Trial[step.kind](self, step, node)
  end
end

function Trial:wait(node, fn, ...)
  local was_cancelled = reaches(node, "cancelled")
  local ok, err = pcall(fn, ...)
  self:check(not (ok and was_cancelled), "a wait succeeded in a cancelled task")
  if not ok then
    self.counts.cancelled = self.counts.cancelled + 1
    self:check(err.code == "ECANCELED" and reaches(node, "may_cancel"), "a wait failed for no reason")
    error(err)
  end
end

function Trial:sleep(_, node)
  self:wait(node, tide.sleep, 1)
end

function Trial:turn(_, node)
  self:wait(node, loop.turn)
end

function Trial:await(_, node)
  local settled = tide.resolve()
  self:wait(node, settled.await, settled)
end

function Trial:spawn(step, parent)
  local node = { kind = "task", parent = parent, running = 0 }
  local function count(change)
    each_above(node, function(above) above.running = above.running + change end)
  end
  count(1)
  node.task = tide.spawn(function()
    local _ <close> = loop.guard(function()
      self:check(not node.task or node.task:status() == "pending", "a task settled before its clean-up")
      count(-1)
    end)
    self:noting_failure(step.body, node)
  end)
  self.tasks[#self.tasks + 1] = node
end

-- An error that leaves a task or a scope's function may cancel the nearest scope.
function Trial:noting_failure(steps, node)
  local ok, err = pcall(self.run, self, steps, node)
  if ok then
    return
  end
  while node and node.kind ~= "scope" do
    node = node.parent
  end
  if node then
    node.may_cancel = true
  end
  error(err)
end

function Trial:scope(step, parent, ms)
  local node = { kind = "scope", parent = parent, running = 0, may_cancel = ms ~= nil }
  local _ <close> = loop.guard(function() self:check(node.running == 0, "a scope ended before its tasks") end)
  if ms then
    tide.timeout(ms, self.noting_failure, self, step.body, node)
  else
    tide.scope(self.noting_failure, self, step.body, node)
  end
end

function Trial:timeout(step, parent)
  self:scope(step, parent, 1 + step.pick % 3)
end

function Trial:shield(step, parent)
  tide.shield(self.run, self, step.body, { kind = "shield", parent = parent, running = 0 })
end

function Trial:pcall(step, node)
  local ok, err = pcall(self.run, self, step.body, node)
  if not ok then
    self:report(err)
  end
end

function Trial:cancel(step)
  local node = self.tasks[1 + step.pick % math.max(#self.tasks, 1)]
  if node then
    if node.task:status() == "pending" then
      node.cancelled, node.may_cancel = true, true
    end
    node.task:cancel()
  end
end

function Trial:fail()
  local err = {}
  self.reports[err], self.counts.failed = 0, self.counts.failed + 1
  error(err)
end

local function broken_rules(seed, counts)
  local trial = setmetatable({ broken = {}, reports = {}, tasks = {}, counts = counts }, Trial)
  tide.events:remove_all_listeners()
  tide.events:on("error", function(err) trial:report(err) end)
  tide.events:on("warning", function(warning) trial:report(warning.cause or warning) end)
  local root = { kind = "root", running = 0 }
  for _, step in ipairs(random_program(seed)) do
    trial:spawn({ body = { step } }, root)
  end
  tide.run()
  trial:check(root.running == 0 and #tide.active() == 0, "a task never ended")
  for _, node in ipairs(trial.tasks) do
    trial:check(node.task:status() ~= "pending", "a task never settled")
  end
  for _, reports in pairs(trial.reports) do
    trial:check(reports == 1, ("an error was reported %d times"):format(reports))
  end
  return trial.broken
end

describe("in a random tree of tasks", function()
  it("each task ends inside its scope, cancellation reaches what it should, and each error arrives once", function()
    local counts = { cancelled = 0, failed = 0 }
    for seed = 1, SEEDS do
      assert.same({}, broken_rules(seed, counts), "seed " .. seed)
    end
    assert.is_true(counts.cancelled > SEEDS / 2 and counts.failed > SEEDS / 2)
  end)
end)
