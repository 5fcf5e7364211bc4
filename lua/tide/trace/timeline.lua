---A recording as text.
local words = require "tide.trace.words"

---@param note tide.TraceNote
---@return string
local function place(note)
  return note.where and " at " .. note.where or ""
end

---@param entry tide.TraceEntry
---@return string
local function details(entry)
  local parts = { ("took %.2f"):format(entry.ended - entry.began) }
  if entry.queued then parts[#parts + 1] = ("queued at %.2f"):format(entry.queued) end
  if entry.due then parts[#parts + 1] = ("due at %.2f"):format(entry.due) end
  for _, job in ipairs(entry.pool_jobs) do
    parts[#parts + 1] = ("on thread %d from %.2f to %.2f"):format(job.thread, job.began, job.ended)
  end
  return table.concat(parts, ", ")
end

---@param recording tide.Recording
---@return string
return function(recording)
  local lines, heading = { "timeline, in ms from the start" }, nil
  lines[2] = words.dropped(recording)
  for _, entry in ipairs(recording.entries) do
    local own = entry.during == "main" and "main script" or ("turn %d, %s"):format(entry.turn, entry.during)
    if own ~= heading then lines[#lines + 1], heading = own, own end
    lines[#lines + 1] = ("%10.2f  ran %s%s (%s)"):format(entry.began, words.entry(entry), place(entry), details(entry))
    for _, note in ipairs(entry.queues) do
      lines[#lines + 1] = ("%10.2f    queued %s%s"):format(note.queued, words.subject(note), place(note))
    end
  end
  return table.concat(lines, "\n") .. "\n"
end
