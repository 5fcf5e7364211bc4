---A recording in Chrome's trace event format, which Perfetto and chrome://tracing open.
local json = require "tide.json"
local words = require "tide.trace.words"

local PROCESS = 1

---@param ms number
---@return number
local function microseconds(ms)
  return math.floor(ms * 1e6 + 0.5) / 1e3
end

---@param lane integer
---@param name string
---@param args table
---@return table
local function metadata(lane, name, args)
  return { ph = "M", pid = PROCESS, tid = lane, ts = 0, name = name, args = args }
end

---@param events table[]
---@param recording tide.Recording
---@return table<string|integer, integer> lanes by phase, and by the number of a pool thread
local function add_lanes(events, recording)
  local lanes, names = {}, table.move(words.PHASES, 1, #words.PHASES, 1, {})
  for lane, phase in ipairs(words.PHASES) do
    lanes[phase] = lane
  end
  for thread = 1, recording.threads do
    names[#names + 1] = words.thread(thread)
    lanes[thread] = #names
  end
  for lane, name in ipairs(names) do
    table.insert(events, metadata(lane, "thread_name", { name = name }))
    table.insert(events, metadata(lane, "thread_sort_index", { sort_index = lane }))
  end
  return lanes
end

---@param lane integer
---@param name string
---@param category string
---@param span { began: number, ended: number }
---@param args table
---@return table
local function slice(lane, name, category, span, args)
  local began = microseconds(span.began)
  local duration = math.floor((microseconds(span.ended) - began) * 1e3 + 0.5) / 1e3
  return { ph = "X", pid = PROCESS, tid = lane, name = name, cat = category, ts = began, dur = duration, args = args }
end

---One end of the arrow from a pool job to what it led to.
---@param which "s"|"f"
---@param id integer
---@param lane integer
---@param time number
---@return table
local function flow(which, id, lane, time)
  local ts = microseconds(time)
  return { ph = which, pid = PROCESS, tid = lane, name = "result", cat = "pool", id = id, ts = ts, bp = "e" }
end

---@param entry tide.TraceEntry
---@return table
local function details(entry)
  return {
    kind = entry.kind, phase = entry.phase, turn = entry.turn, where = entry.where, label = entry.label,
    queued = entry.queued, due = entry.due, began = entry.began, ended = entry.ended,
  }
end

---@param recording tide.Recording
---@return string
return function(recording)
  local events = json.array()
  local lanes = add_lanes(events, recording)
  for _, entry in ipairs(recording.entries) do
    table.insert(events, slice(lanes[entry.phase], words.entry(entry), entry.phase, entry, details(entry)))
  end
  for id, job in ipairs(recording.pool_jobs) do
    local args = { kind = job.kind, label = job.label }
    table.insert(events, slice(lanes[job.thread], words.subject(job), "pool", job, args))
    if job.entry then
      table.insert(events, flow("s", id, lanes[job.thread], job.began))
      table.insert(events, flow("f", id, lanes[job.entry.phase], job.entry.began))
    end
  end
  local other = { dropped_events = recording.dropped }
  return json.encode({ traceEvents = events, displayTimeUnit = "ms", otherData = other })
end
