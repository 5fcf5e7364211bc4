---Runs a function over items, some at a time. A *lane* is a task that does one job after another. A lane is added only
---when all the others are in jobs that wait, so a high limit costs nothing until it is used.
local tide = require "tide"
local core = require "tide.core"
local check = require "tide.internal.check"
local arguments = require "tide.jobs.arguments"
local follow = require "tide.jobs.follow"
local with_grace = require "tide.jobs.grace"
local Pace = require "tide.jobs.pace"

local begin_wait, type = core.begin_wait, type

local DEFAULT_CONCURRENCY = 16

---@class tide.JobOptions
---@field concurrency integer? the most jobs at a time
---@field grace number? how long running jobs go on after a cancellation
---@field progress boolean? whether to draw a bar on a terminal

---@class tide.Run
---@field items any a list or an iterator
---@field length integer? of a list
---@field fn function
---@field results any[]?
---@field concurrency number
---@field lanes integer
---@field started integer how many items have been taken
---@field pace tide.Pace
---@field check_at integer the index of the job after which the pace is next checked
---@field is_held boolean whether a lane is waiting for the iterator or for the loop; no other takes an item then
---@field is_over boolean whether no more items are to be taken
---@field has_failed boolean? whether a job or the iterator has raised an error of its own
---@field cancellation tide.Error? the ECANCELED that ended a job, if no other error came first
---@field wake function|false ends the wait of `dispatch`
local Run = {}
Run.__index = Run

Run.OPTIONS = { concurrency = check.count(1), grace = arguments.duration, progress = check.boolean }

function Run:notify()
  local wake = self.wake
  self.wake = false
  if wake then wake() end
end

---The scope hears of an error only once the microtasks have drained, and of ECANCELED never.
---@param err any
function Run:stop(err)
  self.is_over = true
  if not (type(err) == "table" and rawget(err, "code") == "ECANCELED") then
    self.has_failed = true
  elseif not self.has_failed then
    self.cancellation = self.cancellation or err
  end
  self:notify()
end

function Run:release()
  self.is_held = false
  if self.wake and self.lanes < self.concurrency then self:notify() end
end

---@return any item
function Run:read()
  self.is_held = true
  local item = self.items()
  if item == nil then self.is_over = true end
  self:release()
  return item
end

function Run:keep_pace()
  self.is_held = true
  self.check_at = self.started + self.pace:check()
  self:release()
end

---An item that the iterator has given gets its job whatever has happened meanwhile, for it cannot be put back.
function Run:do_jobs()
  local items, length, fn, results = self.items, self.length, self.fn, self.results
  while not (self.is_over or self.is_held) do
    begin_wait()
    local index = self.started + 1
    local item
    if length then
      item = items[index]
      if index == length then self.is_over = true end
    else
      item = self:read()
      if item == nil then return end
    end
    self.started = index
    local result = fn(item, index)
    if result and type(result) == "userdata" then result = follow(result) end
    if results then results[index] = result or false end
    if index >= self.check_at and not (self.is_over or self.is_held) then self:keep_pace() end
  end
end

---Closing a lane sees its error, where a `pcall` would cut the traceback short.
local Lane = {}

---@param err any
function Lane:__close(err)
  local run = self.run
  run.lanes = run.lanes - 1
  if not self.has_returned then
    run:stop(err)
  elseif run.lanes == 0 then
    run:notify()
  end
end

function Run:lane()
  local lane <close> = setmetatable({ run = self, has_returned = false }, Lane)
  self.lanes = self.lanes + 1
  -- A cancelled lane takes a turn to raise, and `dispatch` must not add more meanwhile.
  self.is_held = true
  begin_wait()
  self.is_held = false
  self:do_jobs()
  lane.has_returned = true
end

---The scope's body. It learns of a cancellation from the lanes, so a run whose last job ends in time has its results.
function Run:dispatch()
  while true do
    if self.cancellation then error(self.cancellation, 0) end
    if self.is_over and self.lanes == 0 then return end
    if self.is_over or self.is_held or self.lanes >= self.concurrency then
      local change
      change, self.wake = core.deferred()
      tide.shield(change.await, change)
    else
      tide.spawn(self.lane, self)
    end
  end
end

---Waits.
---@param items any a list or an iterator
---@param length integer? of the list
---@param options tide.JobOptions
---@param fn function
---@param results any[]? gets the results
function Run.perform(items, length, options, fn, results)
  local run = setmetatable({
    items = items, length = length, fn = fn, results = results,
    concurrency = options.concurrency or DEFAULT_CONCURRENCY, lanes = 0, started = 0, pace = Pace.new(), check_at = 1,
    is_held = false, is_over = length == 0, wake = false,
  }, Run)
  if (options.grace or 0) > 0 then run.fn = with_grace(run, options.grace, fn) end
  tide.scope(run.dispatch, run)
end

return Run
