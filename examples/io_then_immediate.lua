-- From an I/O callback the immediate always comes first: its phase follows the I/O phase, and timers have to wait for
-- the next turn.
local tide, fs = require "tide", require "tide.fs"

local samples = arg[0]:gsub("[^/]+$", "data/")

print("start")
fs.read_file(samples .. "fileA.txt", function(err, text)
  assert(not err, err)
  io.write(text)
  tide.set_timeout(0, print, "timeout")
  tide.set_immediate(print, "immediate")
end)
print("end")

tide.run()
