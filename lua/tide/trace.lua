---Records a run for the `tide` command, and writes it out in the forms that were asked for.
local core = require "tide.core"

-- A callback takes three to six events, of 88 bytes each.
local EVENT_LIMIT = 300000

---@param path string
---@param recording tide.Recording
local function write_trace(path, recording)
  local text = require(path:lower():find("%.svg$") and "tide.trace.picture" or "tide.trace.chrome")(recording)
  local file = assert(io.open(path, "w"))
  assert(file:write(text))
  assert(file:close())
end

---@param line tide.CommandLine
---@param complain fun(text: string)
---@return fun(): boolean finish
return function(line, complain)
  local keeps_events, has_finished = line.timeline or line.traces[1], false
  local read_recording = require "tide.trace.entries"
  core.trace.start(keeps_events and EVENT_LIMIT or 0, line.warn_slow or math.huge)
  return function()
    if has_finished then return true end
    has_finished = true
    local recording, all_written = read_recording(), true
    io.stdout:flush()
    if line.timeline then io.stderr:write(require "tide.trace.timeline"(recording)) end
    for _, path in ipairs(line.traces) do
      local ok, err = pcall(write_trace, path, recording)
      if not ok then complain("cannot write the trace: " .. tostring(err)) end
      all_written = all_written and ok
    end
    return all_written
  end
end
