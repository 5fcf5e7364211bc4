-- From the main script, either may come first. A delay of 0 means 1 ms, so the timeout wins only if that much time
-- has passed when the loop first looks at its timers.
local tide = require "tide"

print("start")
tide.set_timeout(0, print, "timeout")
tide.set_immediate(print, "immediate")
print("end")

tide.run()
