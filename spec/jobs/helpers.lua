-- What the specs of tide.jobs share.
local tide = require "tide"

local helpers = {}

function helpers.range(count)
  local list = {}
  for i = 1, count do
    list[i] = i
  end
  return list
end

-- Returns a function that gives the time since now.
function helpers.stopwatch()
  local start = tide.now()
  return function() return tide.now() - start end
end

-- Cancels a task and waits for it. Returns what `pcall` of its `await` does.
function helpers.cancel(task)
  task:cancel()
  return pcall(task.await, task)
end

return helpers
