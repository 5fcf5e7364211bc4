-- A timer's callback waits for the main script to end, even with a delay of 0.
-- Usage: lua5.4 timeout_order.lua [ms]
local tide = require "tide"

local delay = assert(tonumber(arg[1] or 0), "the delay must be a number of milliseconds")

print("i am first")
tide.set_timeout(delay, function()
  print("i am second")
end)
print("i am third")

tide.run()
