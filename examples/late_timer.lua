-- A delay is a lower bound. This timer falls due at 100 ms, but a callback holds the loop from 95 ms to 105 ms.
local tide, fs = require "tide", require "tide.fs"

local function stay_busy(ms)
  local finish = tide.now() + ms
  repeat until tide.now() >= finish
end

local start = tide.now()

tide.set_timeout(100, function()
  print(("timer fired after %.0f ms"):format(tide.now() - start))
end)

-- A read of a small file takes next to no time, so one that starts at 95 ms also ends then.
tide.set_timeout(95, function()
  fs.read_file(arg[0], function(err)
    assert(not err, err)
    stay_busy(10)
  end)
end)

tide.run()
