---When to try again after a failure. It keeps no state and never waits, so the answer can be stored as well as slept.
local check = require "tide.internal.check"
local arguments = require "tide.jobs.arguments"

local backoff = {}

---@class tide.Backoff
---@field attempts number how many there may be in all
---@field delay number after the first failure
---@field factor number by which each further failure multiplies it
---@field max_delay number
---@field max_retry_after number an error that asks for a longer wait is final
---@field jitter boolean|number? the share of a delay that may be taken off at random

local DEFAULT_JITTER = 0.5

---The rules for the fields of a policy.
---@type table<string, tide.Rule>
backoff.rules = {
  attempts = check.count(1),
  delay = arguments.duration,
  factor = check.rule("number of at least 1", function(value) return type(value) == "number" and value >= 1 end),
  max_delay = arguments.duration,
  max_retry_after = arguments.duration,
  jitter = check.rule("boolean or number from 0 to 1", function(value)
    return type(value) == "boolean" or type(value) == "number" and value >= 0 and value <= 1
  end),
}

---@param options table checked by `rules`; other keys are passed over
---@param defaults tide.Backoff
---@return tide.Backoff
function backoff.policy(options, defaults)
  local policy = {}
  for name in pairs(backoff.rules) do
    policy[name] = options[name]
    if policy[name] == nil then policy[name] = defaults[name] end
  end
  return policy
end

---@param err any
---@return number? milliseconds that the error asks to wait
local function retry_after(err)
  local ms = type(err) == "table" and err.retry_after
  return type(ms) == "number" and ms >= 0 and ms or nil
end

---@param policy tide.Backoff
---@param attempt integer
---@param chance number?
---@return number
local function own_delay(policy, attempt, chance)
  -- The power may be infinite, and 0 times that is NaN.
  if policy.delay == 0 then return 0 end
  local delay = math.min(policy.delay * policy.factor ^ (attempt - 1), policy.max_delay)
  local share = policy.jitter == true and DEFAULT_JITTER or policy.jitter or 0
  return delay * (1 - share * (chance or 0))
end

---Reads the error of an attempt.
---@param policy tide.Backoff
---@param attempt integer the one that failed, from 1
---@param err any
---@param chance number? at least 0 and below 1, for the jitter
---@return number? delay before the next attempt; nil if there is to be none
---@return number? pause for which others that use the same service should hold off too
function backoff.after(policy, attempt, err, chance)
  local asked = retry_after(err)
  if asked and asked > policy.max_retry_after then return nil, nil end
  local delay = math.max(own_delay(policy, attempt, chance), asked or 0)
  local is_table = type(err) == "table"
  local pause = asked or is_table and err.status == 429 and delay or nil
  if attempt >= policy.attempts or is_table and err.retryable == false then return nil, pause end
  return delay, pause
end

return backoff
