-- Ticks run first, then microtasks in the order they were queued, and only then the loop's phases. A promise's handler
-- is a microtask, and so is a task that goes on after a wait.
local tide = require "tide"

tide.set_timeout(0, print, "timeout")

tide.resolve():next(function()
  print("promise handler")
end)

tide.spawn(function()
  tide.resolve():await()
  print("resumed task")
end)

tide.next_tick(print, "tick")

tide.run()
