-- Usage: heavy_work.lua [limit]
-- Counts primes on every core. The loop's own thread has nothing to do but tick, so the ticks stay on time.
local tide, workers = require "tide", require "tide.workers"

local limit = math.tointeger(tonumber(arg[1] or 1000000)) or error("the limit must be a whole number")
local SLICE = 50000

-- This runs in another Lua state, so all that it needs comes in as arguments.
local function count_primes(first, last)
  local count = 0
  for number = math.max(first, 2), last do
    local divisor = 2
    while divisor * divisor <= number and number % divisor ~= 0 do
      divisor = divisor + 1
    end
    if divisor * divisor > number then count = count + 1 end
  end
  return count
end

tide.run(function()
  local start = tide.now()
  local _ <close> = tide.set_interval(50, function() print(("tick at %.0f ms"):format(tide.now() - start)) end)

  local slices, total = {}, 0
  for first = 1, limit, SLICE do
    slices[#slices + 1] = tide.spawn(workers.run, count_primes, first, math.min(first + SLICE - 1, limit))
  end
  for _, count in ipairs(tide.all(slices):await()) do
    total = total + count
  end
  print(("%d primes up to %d"):format(total, limit))
end)
