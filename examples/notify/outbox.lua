-- Sends a batch through a durable queue, which other processes may be working on too. The courier does the retrying,
-- so a message that it gives up on is a dead job, whose error begins with the reason why.
local tide, crypto, jobs, json = require "tide", require "tide.crypto", require "tide.jobs", require "tide.json"
local console = require "notify.console"
local input = require "notify.input"

-- The store takes the calls that are under way together in one write.
local MANY_AT_ONCE = { concurrency = 256 }
local TIME_TO_STORE_MS = 5000
local UNSENT, UNKNOWN, NOT_IN_FILE = "unsent: ", "unknown: ", "not in the file"

---@class notify.Outbox
---@field queue tide.Queue
---@field name string
---@field ids table<integer, string> by line number
---@field numbers table<string, integer> by id
---@field deliveries table<tide.Task, true>
---@field is_stopping boolean?
local Outbox = {}
Outbox.__index = Outbox

---Raises if the settings do not fit together.
---@param target string?
---@param path string
---@param given string?
---@return string? name of the batch, if there is a queue
function Outbox.name_for(target, path, given)
  if not target then return given and error("--batch needs --queue.", 0) end
  if target == "" or given == "" then error("--queue and --batch cannot be empty.", 0) end
  -- Taken for a path, a mistyped URL would put its password in a message, or in the name of a file.
  if not target:find("^%a+://") and (target:find(":.*@") or target:lower():find("^%s*rediss?:")) then
    error("The queue has to be a file, or redis://[[user]:password@]host[:port][/database].", 0)
  end
  if not given and (path == "-" or path:find("^/dev/") or path:find("^/proc/")) then
    error("A pipe has no name for the queue to know it by. Give it one with --batch.", 0)
  end
  return given or path:match("[^/]*$")
end

---@param target string
---@param name string
---@return notify.Outbox
function Outbox.open(target, name)
  local ok, queue = tide.try(require("tide.queue").open, target, "notify:" .. name)
  if not ok then error("The queue cannot be opened: " .. console.reason(queue), 0) end
  return setmetatable({ queue = queue, name = name, ids = {}, numbers = {}, deliveries = {} }, Outbox)
end

function Outbox:__close()
  self.queue:close()
end

---An id does not depend on where the line stands or how it is spelt, so it outlasts an edit of the file.
---@param batch notify.Batch
function Outbox:identify(batch)
  local seen = {}
  for entry in batch:entries() do
    local digest = crypto.hash("sha256", json.encode(entry:message(), { sort_keys = true })):sub(1, 32)
    seen[digest] = (seen[digest] or 0) + 1
    local id = digest .. "-" .. seen[digest]
    self.ids[entry.number], self.numbers[id] = id, entry.number
  end
end

---@param reason string the stored error of a dead job
---@return boolean
local function surely_did_not_arrive(reason)
  return reason == NOT_IN_FILE or reason:sub(1, #UNSENT) == UNSENT
end

---@param is_wanted fun(reason: string): boolean
---@return boolean has_revived any of this file's dead jobs
function Outbox:revive(is_wanted)
  local ids = {}
  for _, job in ipairs(self.queue:dead()) do
    if self.numbers[job.id] and is_wanted(job.error) then table.insert(ids, job.id) end
  end
  jobs.each(ids, MANY_AT_ONCE, function(id) self.queue:revive(id) end)
  return #ids > 0
end

---@param reason string
local function bury(reason)
  error({ message = reason, retryable = false })
end

---A stopping worker hands back the job of a handler that ends in a cancellation.
local function hand_back()
  local task = tide.spawn(tide.sleep, math.huge)
  task:cancel()
  task:await()
end

---@param job { id: string, attempt: integer, data: string }
---@param courier notify.Courier
---@param report notify.Report
function Outbox:deliver(job, courier, report)
  if self.is_stopping then hand_back() end
  local entry = input.entry(self.numbers[job.id] or bury(NOT_IN_FILE), job.data)
  local task = tide.spawn(courier.deliver, courier, entry:message())
  self.deliveries[task] = true
  if job.attempt > 1 then
    console.say(("line %d: a process died with it, so it may arrive twice"):format(entry.number))
  end
  local fate, failure = tide.shield(task.await, task)
  self.deliveries[task] = nil
  if report:is_unsent(entry) then report:record(entry, fate, failure) end
  if fate == "delivered" then return end
  if fate == "unsent" and self.is_stopping then hand_back() end
  bury((fate == "unknown" and UNKNOWN or UNSENT) .. console.reason(failure or "the service was given up"))
end

---Waits until the queue is empty. When it is cancelled, the tries in flight finish and are stored.
---@param courier notify.Courier
---@param report notify.Report
---@param settings notify.Settings
function Outbox:drain(courier, report, settings)
  local working = tide.spawn(self.queue.process, self.queue, {
    concurrency = settings.concurrency, lease = settings.lease, grace = settings.timeout + TIME_TO_STORE_MS,
    until_empty = true,
  }, function(_, job) self:deliver(job, courier, report) end)
  local ok, err = pcall(working.await, working)
  if ok then return end
  self.is_stopping = true
  for task in pairs(self.deliveries) do
    task:cancel()
  end
  tide.shield(working.await, working)
  error(err, 0)
end

---@param batch notify.Batch
---@param courier notify.Courier
---@param report notify.Report
---@param settings notify.Settings
function Outbox:send(batch, courier, report, settings)
  self:identify(batch)
  self:revive(surely_did_not_arrive)
  jobs.each(batch:entries(), MANY_AT_ONCE, function(entry)
    self.queue:add(entry.line, { id = self.ids[entry.number], keep = math.huge })
  end)
  -- A process with an older copy of the file sets aside the lines that it does not have.
  repeat
    self:drain(courier, report, settings)
  until not self:revive(function(reason) return reason == NOT_IN_FILE end)
end

---@param batch notify.Batch
---@param report notify.Report
function Outbox:record_other_runs(batch, report)
  local doubts = {}
  for _, job in ipairs(self.queue:dead()) do
    if not surely_did_not_arrive(job.error) then doubts[job.id] = job.error:gsub("^" .. UNKNOWN, "") end
  end
  jobs.each(batch:entries(), MANY_AT_ONCE, function(entry)
    local id = self.ids[entry.number]
    local state = id and report:is_unsent(entry) and self.queue:state(id)
    if state == "done" then
      report:record(entry, "delivered")
    elseif state == "active" or state == "dead" and doubts[id] then
      report:record(entry, "unknown", doubts[id] or "another process has taken it")
    end
  end)
end

---Adds to the report what earlier runs and other processes have done.
---@param batch notify.Batch
---@param report notify.Report
function Outbox:complete(batch, report)
  local own = report.counts.delivered
  local ok, err = tide.try(self.record_other_runs, self, batch, report)
  if not ok then
    console.say("The queue cannot be read, so other runs may have sent some of the rest: " .. console.reason(err))
  elseif report.counts.delivered > own then
    console.say(("Other runs delivered %s of '%s'. To send a line afresh, give a new name with --batch."):format(
      console.count(report.counts.delivered - own, "message"), self.name))
  end
end

return Outbox
