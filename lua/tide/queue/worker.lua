---One call of `process`: takes jobs from a store, runs them, keeps their leases and stores how they went.
local tide = require "tide"
local core = require "tide.core"
local json = require "tide.json"
local has_code = require "tide.internal.has_code"
local backoff = require "tide.jobs.backoff"
local follow = require "tide.jobs.follow"
local policy = require "tide.queue.policy"
local whole_ms = require("tide.queue.store").whole_ms

local DEFAULT_CONCURRENCY, DEFAULT_LEASE_MS, DEFAULT_GRACE_MS = 16, 30000, 5000
local POLL_MS, RECOVERY_MS, PRUNE_MS = 25, 100, 1000
local LARGEST_TAKE, LARGEST_PRUNE = 500, 2000
-- How long a cancelled worker goes on trying to reach its store. What it cannot hand back returns with its lease.
local FAREWELL_MS = 2000
local LONGEST_ERROR = 2000
-- A worker can die between taking a job and starting it, so even a job with one attempt is recovered once.
local FEWEST_TAKES = 2

---A job that this worker has taken.
---@class tide.Claim
---@field worker tide.QueueWorker
---@field job tide.StoredJob
---@field token string
---@field task tide.Task? its handler's, once that has begun
---@field admission tide.Task? its wait for the limiter
---@field is_lost boolean?

---@class tide.QueueWorker
---@field queue tide.Queue
---@field store tide.Store
---@field handler function
---@field options table
---@field lease integer
---@field claims table<tide.Claim, boolean> until their outcome is stored
---@field free number how many more handlers may run
---@field suspect tide.Claim? the job of a dead worker that is being run
---@field recover_at number
---@field prune_at number
---@field is_stopping boolean?
---@field has_news boolean?
---@field wake function?
---@field on_end function ends the caller's wait
---@field failure { error: any }?
local Worker = {}
Worker.__index = Worker

function Worker:notify()
  local wake = self.wake
  self.wake, self.has_news = nil, true
  if wake then wake() end
end

---@param sleep fun(ms: number)
---@param ms number
function Worker:notify_after(sleep, ms)
  sleep(ms)
  self:notify()
end

---Waits until something has changed in this process since the last rest. Given `ms`, it also ends after that long by
---the store's clock, and when it is time to look at what other processes have done, which no virtual clock governs.
---@param ms number?
function Worker:rest(ms)
  if not self.has_news then
    local change
    change, self.wake = core.deferred()
    local poll = ms and tide.spawn(self.notify_after, self, core.real_sleep, POLL_MS)
    local comes_first = ms and (ms < POLL_MS or ms < math.huge and core.clock.settings())
    local alarm = comes_first and tide.spawn(self.notify_after, self, self.store.sleep, ms)
    change:await()
    if poll then poll:cancel() end
    if alarm then alarm:cancel() end
  end
  self.has_news = false
end

---@param claim tide.Claim
local function interrupt(claim)
  if claim.admission then claim.admission:cancel() end
  if claim.task then claim.task:cancel() end
end

---Jobs that have not begun are handed back.
function Worker:take_no_more()
  self.is_stopping = true
  self:notify()
  for claim in pairs(self.claims) do
    if not claim.task then interrupt(claim) end
  end
end

---An error of a listener, the limiter or the store stops the worker as a cancellation does, so that its other jobs
---keep their grace and their attempts.
---@param err any
function Worker:give_up(err)
  if self.failure then
    return core.warn(core.error("EUNHANDLED", "a stopping worker failed again", { cause = err }))
  end
  self.failure = { error = err }
  self:take_no_more()
  self.on_end()
end

---@param fn function
---@param ... any
function Worker:guard(fn, ...)
  local ok, err = tide.try(fn, self, ...)
  if not ok then self:give_up(err) end
end

---@param name string
---@param ... any
---@return any, any
function Worker:move(name, ...)
  return policy.persist(math.huge, self.store[name], self.store, ...)
end

---@param err any
---@return string
local function text_of(err)
  local is_plain = type(err) == "table" and not getmetatable(err) and type(err.message) == "string"
  local ok, text = pcall(tostring, is_plain and err.message or err)
  return ok and text:sub(1, LONGEST_ERROR) or "an error"
end

---Stores an outcome, unless the job has passed to another worker.
---@param claim tide.Claim
---@param outcome tide.Outcome
---@param ms number
---@param err any
---@return boolean
function Worker:finish(claim, outcome, ms, err)
  local text = (outcome == "dead" or outcome == "spent") and text_of(err) or nil
  self.claims[claim] = false
  self.free = self.free + 1
  self:notify()
  local tries = 0
  local is_stored = policy.persist(math.huge, function()
    tries = tries + 1
    return self.store:finish(claim.job.id, claim.token, outcome, whole_ms(ms), text)
  end)
  -- A try whose answer was lost has used up the token.
  if is_stored or tries > 1 and not claim.is_lost then return true end
  core.warn(core.error("ELEASE", ("the job '%s' outlived its lease, and may run twice"):format(claim.job.id)))
  return false
end

---@param handler function
---@param job table
---@return any ...
local function run_handler(handler, job)
  return follow(handler(job.data, job))
end

---@param claim tide.Claim
---@return boolean
function Worker:admit(claim)
  local limiter = self.options.limiter
  if limiter and not self.is_stopping then
    claim.admission = tide.spawn(limiter.take, limiter)
    local ok, err = tide.try(claim.admission.await, claim.admission)
    if not ok and not (self.is_stopping or claim.is_lost) then self:give_up(err) end
  end
  return not (self.is_stopping or claim.is_lost)
end

---@param claim tide.Claim
---@param job table
---@param rules tide.Backoff
---@param err any
function Worker:fail(claim, job, rules, err)
  core.note_caught(err, claim.task:traceback())
  local delay, pause = backoff.after(rules, claim.job.attempt, err)
  if pause and self.options.limiter then self.options.limiter:pause(pause) end
  if not self:finish(claim, delay and "retry" or "dead", delay or 0, err) then return end
  self.queue:emit("failed", job, err)
  if not delay then self.queue:emit("dead", job, err) end
end

---@param claim tide.Claim
function Worker:work_on(claim)
  local stored, rules = claim.job, policy.decode(claim.job.policy)
  local job = { id = stored.id, attempt = stored.attempt, data = json.decode(stored.data) }
  if job.attempt > math.max(rules.attempts, FEWEST_TAKES) then
    local err = core.error("ELEASE", "the worker of its last attempt died, or lost its lease")
    job.attempt = job.attempt - 1
    return self:finish(claim, "spent", 0, err) and self.queue:emit("dead", job, err)
  end
  if not self:admit(claim) then return self:finish(claim, "release", 0) end
  claim.task = tide.spawn(tide.scope, run_handler, self.handler, job)
  local ok, result = tide.try(claim.task.await, claim.task)
  if ok then return self:finish(claim, "done", rules.keep) and self.queue:emit("completed", job, result) end
  local was_cancelled = (self.is_stopping or claim.is_lost) and has_code(result, "ECANCELED")
  if was_cancelled then return self:finish(claim, "release", 0) end
  self:fail(claim, job, rules, result)
end

local Claim = {
  __close = function(claim)
    local worker = claim.worker
    worker.claims[claim] = nil
    if worker.suspect == claim then worker.suspect, worker.recover_at = nil, 0 end
    worker:notify()
  end,
}

---@param claim tide.Claim
function Worker:see_through(claim)
  local _ <close> = claim
  self:guard(self.work_on, claim)
end

---Takes up to `count` jobs that are due, or with no count one whose lease has ended, and starts them. A try whose
---answer was lost may have taken some already, so those are asked for first.
---@param count integer?
---@return integer taken
function Worker:claim(count)
  local store, token, is_repeat = self.store, self.queue.new_id(), false
  local jobs = policy.persist(math.huge, function()
    local held = is_repeat and store:retake(self.lease, token)
    if held and #held > 0 then return held end
    is_repeat = true
    return count and store:take(count, self.lease, token) or store:recover(self.lease, token)
  end)
  for _, job in ipairs(jobs) do
    local claim = setmetatable({ worker = self, job = job, token = token }, Claim)
    self.claims[claim], self.free = true, self.free - 1
    if not count then self.suspect = claim end
    tide.spawn(self.see_through, self, claim)
  end
  return #jobs
end

---@param claim tide.Claim
function Worker:renew(claim)
  if self:move("renew", claim.job.id, claim.token, self.lease) or not self.claims[claim] then return end
  claim.is_lost = true
  interrupt(claim)
end

function Worker:renew_all()
  tide.scope(function()
    for claim in pairs(self.claims) do
      tide.spawn(self.renew, self, claim)
    end
  end)
end

function Worker:keep_leases()
  while true do
    local suspect = self.suspect
    self.store.sleep(math.max(self.lease / 3, 1))
    -- One that has run this long without harm holds up the recovery of others no longer.
    if suspect and suspect == self.suspect then
      self.suspect = nil
      self:notify()
    end
    self:renew_all()
  end
end

function Worker:prune()
  if core.real_now() < self.prune_at then return end
  self.prune_at = core.real_now() + PRUNE_MS
  if self:move("prune", LARGEST_PRUNE) == LARGEST_PRUNE then self.prune_at = 0 end
end

---Jobs of dead workers are run one at a time, so that one which kills its worker takes no other to the grave with it.
function Worker:recover()
  if self.suspect or core.real_now() < self.recover_at then return end
  self.recover_at = core.real_now() + RECOVERY_MS
  local _, lease_ends_in = self:move("peek")
  if not lease_ends_in or lease_ends_in > 0 then return end
  -- The lease may be one of its own, after the loop was held up or the store was away.
  self:renew_all()
  if not self.is_stopping then self:claim() end
end

---@return boolean has_more whether further jobs may be due
function Worker:take()
  self:recover()
  local count = math.floor(math.min(self.free, LARGEST_TAKE))
  return count == 0 or self.is_stopping or self:claim(count) == count
end

---Waits, without writing to the store, until there is something to take.
---@return boolean false if the queue is empty, and that is the end
function Worker:await_jobs()
  while not self.is_stopping do
    local due_in, lease_ends_in = self:move("peek")
    if not (due_in or lease_ends_in or next(self.claims)) and self.options.until_empty then return false end
    local wait = math.min(due_in or math.huge, not self.suspect and lease_ends_in or math.huge)
    if lease_ends_in and lease_ends_in <= 0 then self.recover_at = 0 end
    if wait <= 0 then return true end
    self:prune()
    self:rest(wait)
  end
  return false
end

function Worker:dispatch()
  local has_more = false
  while not self.is_stopping and (has_more or self:await_jobs()) do
    has_more = self:take()
    self:prune()
    while self.free == 0 and not self.is_stopping do
      self:rest()
    end
  end
end

---The body of the worker's scope.
function Worker:run()
  local keeper = tide.spawn(self.guard, self, self.keep_leases)
  self:guard(self.dispatch)
  while next(self.claims) do
    self:rest()
  end
  keeper:cancel()
end

---@param task tide.Task
---@param ms number
---@param within function
---@return boolean has_ended
local function ends_within(task, ms, within)
  local settled = tide.all_settled({ task })
  return (pcall(within, ms, settled.await, settled))
end

---Takes no more, gives running jobs their grace, and hands the rest back. It runs shielded.
---@param task tide.Task that of `run`
function Worker:stop(task)
  self:take_no_more()
  local grace = self.options.grace
  if grace ~= 0 and ends_within(task, grace or DEFAULT_GRACE_MS, tide.timeout) then return end
  for claim in pairs(self.claims) do
    interrupt(claim)
  end
  if not ends_within(task, FAREWELL_MS, core.real_timeout) then task:cancel() end
end

---Waits. The work goes on in a shielded task, so that a cancellation reaches only this one, which winds it down.
---@param queue tide.Queue
---@param options table
---@param handler function
return function(queue, options, handler)
  local worker = setmetatable({
    queue = queue, store = queue.store, handler = handler, options = options, claims = {},
    lease = whole_ms(options.lease or DEFAULT_LEASE_MS), free = options.concurrency or DEFAULT_CONCURRENCY,
    recover_at = 0, prune_at = 0,
  }, Worker)
  local ending
  ending, worker.on_end = core.deferred()
  queue.workers[worker] = true
  local task = tide.shield(tide.spawn, tide.scope, worker.run, worker)
  local ok, err = pcall(ending.await, tide.race({ task, ending }))
  if task:status() == "pending" then
    tide.shield(worker.stop, worker, task)
    pcall(tide.shield, task.await, task)
  end
  queue.workers[worker] = nil
  if worker.failure then error(worker.failure.error, 0) end
  if not ok then error(err, 0) end
end
