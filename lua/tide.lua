---The loop, its timers, tasks, promises and emitters. See docs/tide.md.
local core = require "tide.core"

-- Errors and tracebacks name the script's lines, and pass over those of this file and the folder beside it.
core.set_own_source((debug.getinfo(1, "S").source:gsub("%.lua$", "")))

local check = require "tide.internal.check"
require "tide.internal.events"

---@class tide
local tide = {
  run = core.run,
  now = core.now,
  time = core.time,
  set_timeout = core.set_timeout,
  set_interval = core.set_interval,
  set_immediate = core.set_immediate,
  next_tick = core.next_tick,
  queue_microtask = core.queue_microtask,
  sleep = core.sleep,
  spawn = core.spawn,
  async = core.async,
  promise = core.promise,
  resolve = core.resolve,
  reject = core.reject,
  all = core.all,
  all_settled = core.all_settled,
  race = core.race,
  any = core.any,
  scope = core.scope,
  timeout = core.timeout,
  shield = core.shield,
  try = core.try,
  wrap = core.wrap,
  emitter = core.emitter,
  events = core.events,
  active = core.active,
  stats = core.stats,
}

-- The real wall clock may be set, or the machine suspended, during a long sleep.
local WALL_CLOCK_CHECK_MS = 1000

---Waits until the wall clock reads `time`.
---@param time number milliseconds since 1970
function tide.sleep_until(time)
  check.argument("sleep_until", 1, time, check.number)
  repeat
    core.sleep(math.min(time - core.time(), core.clock.settings() and math.huge or WALL_CLOCK_CHECK_MS))
  until core.time() >= time
end

return tide
