---Bounded concurrency, retries, rate limits, channels and semaphores. See docs/jobs.md.
require "tide"
local map = require "tide.jobs.map"

---@class tide.jobs
return {
  map = map.map,
  each = map.each,
  worklist = require "tide.jobs.worklist",
  retry = require "tide.jobs.retry",
  rate_limit = require "tide.jobs.limiter",
  channel = require "tide.jobs.channel",
  semaphore = require "tide.jobs.semaphore",
}
