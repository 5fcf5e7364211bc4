-- A job to model your own on. It is given the function that sends, so that its spec can pass a stand-in.
local tide, jobs = require "tide", require "tide.jobs"

local reminders = {}

---Sends to every user, at most 10 a second, and returns those for whom that failed for good.
---@param users string[]
---@param send fun(user: string) raises if it fails
---@return { user: string, error: any }[] failures
function reminders.send_all(users, send)
  local policy = { attempts = 4, delay = 1000, limiter = jobs.rate_limit(10, 1000) }
  local failures = {}
  jobs.each(users, { concurrency = 5, grace = 5000, progress = true }, function(user)
    local ok, err = tide.try(jobs.retry, policy, function() tide.timeout(30000, send, user) end)
    if not ok then failures[#failures + 1] = { user = user, error = err } end
  end)
  return failures
end

return reminders
