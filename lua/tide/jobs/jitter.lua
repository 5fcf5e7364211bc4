---Random numbers that leave the script's `math.random` alone, and that repeat under a virtual clock.
local core = require "tide.core"

-- The count of streams starts again whenever none is open, so a run does not depend on those before it.
local open, made = 0, 0

---A SplitMix64 generator, for a `<close>` variable.
---@class tide.Jitter
---@field state integer
local Jitter = {}
Jitter.__index = Jitter

---@param bits integer
---@return integer
local function mix(bits)
  bits = (bits ~ (bits >> 30)) * 0xbf58476d1ce4e5b9
  bits = (bits ~ (bits >> 27)) * 0x94d049bb133111eb
  return bits ~ (bits >> 31)
end

---@return tide.Jitter
function Jitter.new()
  open, made = open + 1, made + 1
  local entropy = core.clock.settings() and 0 or math.floor(core.real_now() * 1e6)
  return setmetatable({ state = mix(made) ~ entropy }, Jitter)
end

---@return number chance at least 0 and below 1
function Jitter:next()
  self.state = self.state + 0x9e3779b97f4a7c15
  return (mix(self.state) >> 11) / 2 ^ 53
end

function Jitter.__close()
  open = open - 1
  if open == 0 then made = 0 end
end

return Jitter
