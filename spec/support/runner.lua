-- Runs busted on sample spec files in a child process, as a user would.
local script = require "spec.support.script"

local runner = {}

-- On the sample's first line, so that its lines keep their numbers.
local PRELUDE = 'local tide, clock, fs = require "tide", require "tide.clock", require "tide.fs"; '
  .. 'local timeout = require("tide.busted").timeout; '

---Starts busted on one source or a list of them, which become 1_spec.lua and so on.
function runner.start(sources, ...)
  local folder = script.temp_dir()
  for index, source in ipairs(type(sources) == "table" and sources or { sources }) do
    local file <close> = assert(io.open(("%s/%d_spec.lua"):format(folder, index), "w"))
    assert(file:write(PRELUDE, source))
  end
  local args = { "--helper=tide.busted", ... }
  args[#args + 1] = "."
  return script.start('require "busted.runner"({ standalone = false })', { cwd = folder, args = args, timeout = 60 })
end

function runner.run(...)
  return runner.start(...):finish()
end

local KINDS = { successes = "passed", failures = "failed", errors = "error", pendings = "pending" }

---Gives what busted reported, sorted, each as "name: passed" or "name: failed at LINE"; the messages by name; and the
---child's result.
function runner.report(sources, ...)
  local result = runner.run(sources, "--output=json", ...)
  local lines, messages = {}, {}
  local report = assert(require("dkjson").decode(result.stdout), result.stdout .. result.stderr)
  for list, kind in pairs(KINDS) do
    for _, entry in ipairs(report[list]) do
      local place = (kind == "failed" or kind == "error") and " at " .. entry.trace.currentline or ""
      lines[#lines + 1] = ("%s: %s%s"):format(entry.name, kind, place)
      messages[entry.name] = entry.message
    end
  end
  table.sort(lines)
  return lines, messages, result
end

return runner
