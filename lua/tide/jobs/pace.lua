---Gives the loop a turn now and then among jobs that never wait, so that timers fire and Ctrl-C is seen.
local core = require "tide.core"

local SLICE_MS = 10
-- Reading the clock costs as much as a small job, so it is read less often while jobs are quick.
local QUICK_MS, MAX_STRIDE = 1, 64

---@class tide.Pace
---@field stride integer how many jobs may start before the next `check`
---@field checked_at number
---@field slice_began_at number
---@field turns integer? the loop's count when the slice began
local Pace = {}
Pace.__index = Pace

---@return tide.Pace
function Pace.new()
  local now = core.real_now()
  return setmetatable({ stride = 1, checked_at = now, slice_began_at = now }, Pace)
end

---May wait, but not under a virtual clock, where the order must not depend on the machine's speed.
---@return integer stride
function Pace:check()
  local now = core.real_now()
  self.stride = now - self.checked_at < QUICK_MS and math.min(2 * self.stride, MAX_STRIDE) or 1
  self.checked_at = now
  if now - self.slice_began_at >= SLICE_MS then
    local turns = core.stats().turns
    if turns == (self.turns or turns) and not core.clock.settings() then core.real_sleep(0) end
    self.turns, self.slice_began_at = core.stats().turns, core.real_now()
  end
  return self.stride
end

return Pace
