---Joins the core's log of events into entries: one for each stretch of the script's code that ran. The loop's own steps
---in between are left out, and pass what they know on to the entry that they led to.
local core = require "tide.core"

---Work on a thread of the pool.
---@class tide.PoolJob
---@field thread integer from 1
---@field began number
---@field ended number
---@field kind string
---@field label string?
---@field entry tide.TraceEntry? what it led to

---Something that was queued, or waited for. Times are milliseconds from the start of the recording.
---@class tide.TraceNote
---@field kind string
---@field where string?
---@field label string? a path or a host
---@field queued number?
---@field due number? of a timer
---@field pool_jobs tide.PoolJob[]

---@class tide.TraceEntry: tide.TraceNote
---@field step string what the driver ran: "script" for the top level, "task", or a kind of callback
---@field is_resumed boolean whether it goes on after a wait, rather than being a callback
---@field phase "main"|"timers"|"I/O"|"immediates"|"ticks"|"microtasks"
---@field during string the phase that ticks and microtasks ran in
---@field turn integer
---@field began number
---@field ended number
---@field queues tide.TraceNote[] what it queued

---@class tide.Recording
---@field entries tide.TraceEntry[] in the order in which they ran
---@field pool_jobs tide.PoolJob[]
---@field threads integer
---@field dropped integer how many of the oldest events were not kept

local ALWAYS_SCRIPT = { script = true, task = true, ["main task"] = true }
local BETWEEN_CALLBACKS = { ticks = true, microtasks = true }

---Whatever bytes a name has, it comes out as one line of valid text.
---@param text string?
---@return string?
local function printable(text)
  if not text then return nil end
  if not utf8.len(text) then text = text:gsub("[\128-\255]", "?") end
  return (text:gsub("[\0-\31\127]", "?"):gsub("\194[\128-\159]", "?"):gsub("\239\191[\190\191]", "?"))
end

local Reader = {}
Reader.__index = Reader

function Reader:note_of(job, kind)
  self.notes[job] = self.notes[job] or { kind = kind or "pool job", pool_jobs = {} }
  return self.notes[job]
end

function Reader:queued(time, job, kind, where, label)
  local note = { kind = kind, where = where, label = label, queued = time, pool_jobs = {} }
  self.notes[job], self.last_note = note, note
  if self.running then table.insert(self.running.queues, note) end
end

function Reader:joined(_, job)
  self.notes[job] = self.last_note
end

function Reader:ready(_, job)
  local note, step = self:note_of(job), self.running
  if step and step.note ~= note then table.insert(step.readied, note) end
end

function Reader:worked(time, job, _, _, _, thread, ended)
  local note, recording = self:note_of(job), self.recording
  if not self.threads[thread] then
    recording.threads = recording.threads + 1
    self.threads[thread] = recording.threads
  end
  local pool_job = { thread = self.threads[thread], began = time, ended = ended, kind = note.kind, label = note.label }
  table.insert(note.pool_jobs, pool_job)
  table.insert(recording.pool_jobs, pool_job)
end

function Reader:began(time, job, kind, where, phase, turn, due)
  local note = self:note_of(job, kind)
  -- The line of a wait is known only once its task comes back from it.
  note.due, note.where = due or note.due, where or note.where
  if not BETWEEN_CALLBACKS[phase] then self.phase = phase end
  self.running = {
    job = job, note = note, step = kind, kind = note.kind, where = note.where, label = note.label,
    queued = note.queued, due = note.due, pool_jobs = note.pool_jobs, phase = phase, during = self.phase, turn = turn,
    began = time, queues = {}, readied = {}, is_resumed = note.queued ~= nil and (kind == "task" or kind == "script"),
  }
end

---@param step table a step of the loop's own
local function pass_on(step)
  for _, note in ipairs(step.readied) do
    for _, pool_job in ipairs(step.pool_jobs) do
      pool_job.kind, pool_job.label = note.kind, note.label
      table.insert(note.pool_jobs, pool_job)
    end
  end
end

function Reader:ended(time, _, _, _, _, callbacks)
  local entry = self.running
  if not entry then return end
  self.running, entry.ended = nil, time
  if callbacks == 0 and not ALWAYS_SCRIPT[entry.step] then
    pass_on(entry)
    if entry.step ~= "sleep" and self.notes[entry.job] == entry.note then self.notes[entry.job] = nil end
    return
  end
  for _, pool_job in ipairs(entry.pool_jobs) do
    pool_job.entry = pool_job.entry or entry
  end
  if self.notes[entry.job] == entry.note then
    self.notes[entry.job] = entry.step == "interval" and { kind = "interval", queued = time, pool_jobs = {} } or nil
  end
  table.insert(self.recording.entries, entry)
end

---After its last `tide.run` a script mostly does nothing but end, and what has no line there is the command's own code.
---@param entry tide.TraceEntry
---@return boolean
local function is_empty_ending(entry)
  return entry.kind == "script" and not entry.queues[1] and (not entry.where or entry.ended - entry.began < 1)
end

---Ends the recording.
---@return tide.Recording
return function()
  local recording = { entries = {}, pool_jobs = {}, threads = 0 }
  local reader = setmetatable({ recording = recording, notes = {}, threads = {}, phase = "main" }, Reader)
  recording.dropped = core.trace.finish(function(event, time, job, kind, where, label, number, other_time)
    reader[event](reader, time, job, kind, printable(where), printable(label), number, other_time)
  end)
  local entries = recording.entries
  while #entries > 1 and is_empty_ending(entries[#entries]) do
    entries[#entries] = nil
  end
  return recording
end
