---A job's own settings, which are stored with it, and what tide does when a store fails.
local tide = require "tide"
local core = require "tide.core"
local json = require "tide.json"
local backoff = require "tide.jobs.backoff"

local policy = {}

---@class tide.JobPolicy: tide.Backoff
---@field keep number

local HOUR = 3600 * 1000
-- 20 attempts with these delays take some eight hours.
local DEFAULTS = {
  attempts = 20, delay = 1000, factor = 2, max_delay = HOUR, max_retry_after = 24 * HOUR, keep = 24 * HOUR,
}
-- JSON has no infinity.
local LARGEST = 1e15
local FIRST_PAUSE_MS, LONGEST_PAUSE_MS = 10, 1000

---@param options { attempts: number?, keep: number?, backoff: table? }
---@return string text empty for the defaults
function policy.encode(options)
  local given = options.backoff or {}
  local fields = {
    attempts = options.attempts, keep = options.keep,
    delay = given.delay, factor = given.factor, max_delay = given.max_delay,
  }
  if not next(fields) then return "" end
  for name, value in pairs(fields) do
    fields[name] = math.min(value, LARGEST)
  end
  return json.encode(fields, { sort_keys = true })
end

---@param text string
---@return tide.JobPolicy
function policy.decode(text)
  if text == "" then return DEFAULTS end
  local fields = json.decode(text)
  local decoded = backoff.policy(fields, DEFAULTS) --[[@as tide.JobPolicy]]
  decoded.keep = fields.keep or DEFAULTS.keep
  return decoded
end

---Waits. Calls `fn` until the store answers, or has been away for `patience` ms. Every move of a store is safe to
---repeat. Someone who waits without end hears of the trouble once, as a warning.
---@param patience number
---@param fn function
---@param ... any
---@return any, any
function policy.persist(patience, fn, ...)
  local pause, deadline = FIRST_PAUSE_MS, nil
  while true do
    local began = not deadline and core.real_now()
    local ok, result, second = tide.try(fn, ...)
    if ok then return result, second end
    deadline = deadline or began + patience
    if type(result) ~= "table" or not result.retryable or core.real_now() >= deadline then error(result, 0) end
    core.real_sleep(pause)
    if patience == math.huge and pause < LONGEST_PAUSE_MS and 2 * pause >= LONGEST_PAUSE_MS then
      core.warn(core.error(result.code, "the queue's store is away, and is still being tried: " .. result.message))
    end
    pause = math.min(2 * pause, LONGEST_PAUSE_MS)
  end
end

return policy
