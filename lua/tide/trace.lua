---Records a run for the `tide` command, and writes it out in the forms that were asked for.
local core = require "tide.core"
local read_recording = require "tide.trace.entries"
local timeline = require "tide.trace.timeline"

-- A callback takes three to seven events, of 88 bytes each.
local EVENT_LIMIT = 300000

---Does now all that can go wrong early, rather than after a long run.
---@param path string
---@return fun(recording: tide.Recording) write
local function open_trace(path)
  local format = require(path:lower():find("%.svg$") and "tide.trace.picture" or "tide.trace.chrome")
  local file, problem = io.open(path, "w")
  if not file then error(problem, 0) end
  return function(recording)
    local _, write_problem = file:write(format(recording))
    local _, close_problem = file:close()
    if write_problem or close_problem then error(path .. ": " .. (write_problem or close_problem), 0) end
  end
end

---@param line tide.CommandLine
---@param complain fun(text: string)
---@return (fun(): boolean)? finish writes the recording and says whether it could; nil if a file cannot be opened
return function(line, complain)
  local function attempt(...)
    local ok, result = pcall(...)
    if not ok then complain("cannot write the trace: " .. tostring(result)) end
    return ok, result
  end
  local writers, has_finished, all_written = {}, false, true
  for index, path in ipairs(line.traces) do
    all_written, writers[index] = attempt(open_trace, path)
    if not all_written then return nil end
  end
  core.trace.start((line.timeline or writers[1]) and EVENT_LIMIT or 0, line.warn_slow or math.huge)
  return function()
    if has_finished then return all_written end
    has_finished = true
    local recording = read_recording()
    io.stdout:flush()
    if line.timeline then io.stderr:write(timeline(recording)) end
    for _, write in ipairs(writers) do
      all_written = attempt(write, recording) and all_written
    end
    return all_written
  end
end
