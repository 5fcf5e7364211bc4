local uv = require "luv"

uv.new_timer():start(1, 0, function()
  print("done")
end)
uv.run()
