-- Sees one message through: the rate limit, the retries, and giving up on a service that takes nothing.
local tide, jobs = require "tide", require "tide.jobs"
local console = require "notify.console"
local services = require "notify.services"

local FIRST_DELAY_MS, LONGEST_RETRY_AFTER_MS, WAIT_WORTH_SAYING_MS = 250, 15 * 60 * 1000, 5000
local MOST_FAILURES_IN_A_ROW = 5

---@alias notify.Fate "delivered"|"unsent"|"unknown"

---@class notify.Courier
---@field senders notify.Senders
---@field policy tide.RetryOptions
---@field retries integer
---@field in_flight table<tide.Task, true>
---@field failures_in_a_row table<notify.Service, integer>
---@field given_up table<notify.Service, true>
local Courier = {}
Courier.__index = Courier

---@param err notify.Failure
---@return true
local function mention_long_wait(err)
  if (err.retry_after or 0) >= WAIT_WORTH_SAYING_MS then
    console.say(("Waiting %.0f s, as asked: %s"):format(err.retry_after / 1000, err.message))
  end
  return true
end

---@param senders notify.Senders
---@param settings notify.Settings
---@return notify.Courier
function Courier.new(senders, settings)
  local count = math.max(math.floor(math.min(settings.rate, math.maxinteger)), 1)
  local policy = {
    attempts = settings.attempts, delay = FIRST_DELAY_MS, jitter = true, max_retry_after = LONGEST_RETRY_AFTER_MS,
    limiter = jobs.rate_limit(count, 1000 * (count / settings.rate)), retry_if = mention_long_wait,
  }
  local courier = { senders = senders, policy = policy, retries = 0 }
  courier.in_flight, courier.failures_in_a_row, courier.given_up = {}, {}, {}
  return setmetatable(courier, Courier)
end

---Makes one try, which the caller's cancellation does not cut off: the message's fate would be unknown.
---@param message notify.Message
---@return notify.Failure?
function Courier:try(message)
  local task = tide.shield(tide.spawn, self.senders[services.of(message)].send, message)
  self.in_flight[task] = true
  local ok, err = pcall(tide.shield, task.await, task)
  self.in_flight[task] = nil
  if not ok then return err end
end

---Ends the tries in flight.
function Courier:cut_off()
  for task in pairs(self.in_flight) do
    task:cancel()
  end
end

---@param service notify.Service
---@param failure notify.Failure
---@return string? reason to send it no more
function Courier:note_failure(service, failure)
  if failure.concerns == "message" then return nil end
  if failure.concerns == "all" then return "it would refuse every message" end
  if (failure.retry_after or 0) > LONGEST_RETRY_AFTER_MS then
    return ("it asks for a wait of %.0f minutes"):format(failure.retry_after / 60000)
  end
  local count = (self.failures_in_a_row[service] or 0) + 1
  self.failures_in_a_row[service] = count
  return count >= MOST_FAILURES_IN_A_ROW and count .. " messages in a row have failed" or nil
end

---Waits. When it is cancelled it makes no further try, and still returns.
---@param message notify.Message
---@return notify.Fate
---@return notify.Failure? failure of the last try, if there was one
function Courier:deliver(message)
  local service, failure = services.of(message), nil
  if self.given_up[service] then return "unsent" end
  local ok, err = pcall(jobs.retry, self.policy, function(attempt)
    if self.given_up[service] then error({ retryable = false }) end
    if attempt > 1 then self.retries = self.retries + 1 end
    failure = self:try(message)
    if failure then error(failure, 0) end
  end)
  if ok then
    self.failures_in_a_row[service] = 0
    return "delivered"
  end
  local reason = err == failure and not self.given_up[service] and self:note_failure(service, failure)
  if reason then
    self.given_up[service] = true
    console.say(("Giving up on %s: %s."):format(service.name, reason))
  end
  return failure and failure.may_have_arrived and "unknown" or "unsent", failure
end

return Courier
