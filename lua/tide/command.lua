---The `tide` command. See docs/command.md.
local tide = require "tide"
local core = require "tide.core"
local has_code = require "tide.internal.has_code"
local options = require "tide.command.options"

local harness = core.harness

local VERSION = "0.1.0"
local FAILED, SIGNALLED = 1, { INT = 130, TERM = 143 }

---@param text string
local function complain(text)
  io.stdout:flush()
  io.stderr:write("tide: ", text, "\n")
end

---@param err any
---@param traceback string?
local function print_error(err, traceback)
  if has_code(err, "EUNHANDLED") then return print_error(err.cause, err.traceback) end
  complain(core.error_text(err) .. (traceback and "\n" .. traceback or ""))
end

---As in `lua`, the script is at 0, its arguments come after it, and all else before.
---@param words string[]
---@param script integer
local function set_arg(words, script)
  local shifted = {}
  for index, word in pairs(words) do
    shifted[index - script] = word
  end
  _G.arg = shifted
end

---@param chunk function?
---@param problem string?
---@return function
local function loaded(chunk, problem)
  return chunk or error(problem, 0)
end

---@param line tide.CommandLine
---@param words string[]
local function run_script(line, words)
  for _, code in ipairs(line.code) do
    loaded(load(code, "=(command line)"))()
  end
  if line.script then
    loaded(loadfile(not line.reads_stdin and words[line.script] or nil))(table.unpack(words, line.script + 1))
  end
  tide.run()
end

---Whether this is how a signal stopped the script. Outside the loop, that takes the interpreter's own error.
---@param err any
---@return boolean
local function is_interruption(err)
  return has_code(err, "EINTR") or type(err) == "string" and err:find("interrupted!$") ~= nil
end

---Whatever stopped the script, its tasks get to clean up.
---@param line tide.CommandLine
---@param words string[]
---@return integer status
local function run_to_the_end(line, words)
  local ok, err, traceback = harness.call(function() run_script(line, words) end)
  local failed, failure, failure_traceback = harness.take_failure()
  if ok and not failed then return 0 end
  local signalled = has_code(failure, "EINTR") and SIGNALLED[failure.signal]
    or has_code(err, "EINTR") and SIGNALLED[err.signal]
  if failed and not signalled and (ok or not rawequal(failure, err)) then print_error(failure, failure_traceback) end
  if not ok and not (signalled and is_interruption(err)) then print_error(err, traceback) end
  harness.clear()
  return signalled or FAILED
end

---@param line tide.CommandLine
---@return (fun(): boolean)? finish writes the recording, and says whether it could; nil if it cannot begin
local function start_recording(line)
  if not (line.timeline or line.warn_slow or line.traces[1]) then return function() return true end end
  local finish = require "tide.trace"(line, complain)
  if not finish then return nil end
  -- A script that exits by itself still gets its recording.
  local exit = os.exit
  rawset(os, "exit", function(status, closes)
    local is_success = status == nil or status == true or status == 0
    if not finish() and is_success then status = FAILED end
    exit(status, closes)
  end)
  return finish
end

---@param words string[] as in `arg`
---@return integer status
local function main(words)
  local line, problem = options.parse(words)
  if line and line.help then return io.write(options.USAGE) and 0 or FAILED end
  if line and line.version then return io.write(("tide %s, on %s\n"):format(VERSION, _VERSION)) and 0 or FAILED end
  if not line or not (line.script or line.code[1]) then
    complain((problem or "no script was given") .. "\n" .. options.USAGE:match("^(.-)\n\n") .. "\nSee tide --help.")
    return FAILED
  end
  set_arg(words, line.script or 0)
  local finish = start_recording(line)
  if not finish then return FAILED end
  harness.take_process(line.threads)
  local status = run_to_the_end(line, words)
  return (finish() or status ~= 0) and status or FAILED
end

---@param words string[]
return function(words)
  local exit = os.exit
  exit(main(words), true)
end
