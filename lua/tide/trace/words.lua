---How the timeline, the picture and the Chrome trace all name things.
local words = {}

words.PHASES = { "main", "timers", "I/O", "immediates", "ticks", "microtasks" }

---@param number integer
---@return string
function words.thread(number)
  return "pool thread " .. number
end

---@param note tide.TraceNote|tide.PoolJob
---@return string
function words.subject(note)
  return note.label and note.kind .. " " .. note.label or note.kind
end

---@param entry tide.TraceEntry
---@return string
function words.entry(entry)
  if entry.is_resumed then return entry.step .. " after " .. words.subject(entry) end
  return entry.step == "result" and "callback of " .. words.subject(entry) or words.subject(entry)
end

---@param recording tide.Recording
---@return string?
function words.dropped(recording)
  return recording.dropped > 0 and ("the oldest %d events were dropped"):format(recording.dropped) or nil
end

return words
