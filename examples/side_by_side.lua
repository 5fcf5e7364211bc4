-- Usage: side_by_side.lua [COMMAND...]
-- Runs lines of shell, four at a time and each with a deadline, and reports on them in the order given.
local tide, jobs, process = require "tide", require "tide.jobs", require "tide.process"

local DEADLINE_MS = 60 * 1000
local commands = #arg > 0 and { table.unpack(arg) } or { "sleep 0.2; echo slow", "sleep 0.1; echo quick", "echo now" }

local failures = 0
local reports = jobs.map(commands, { concurrency = 4 }, function(command)
  local ok, result = tide.try(tide.timeout, DEADLINE_MS, process.run, { "sh", "-c", command })
  if not ok then failures = failures + 1 end
  return ("$ %s\n%s"):format(command, ok and result.stdout or result.message .. "\n")
end)

process.stdout:write(table.concat(reports))
print(("%d of %d succeeded"):format(#commands - failures, #commands))
os.exit(failures == 0, true)
