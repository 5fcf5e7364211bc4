-- Two mistakes that are easy to make with emitters, and how tide reports them.
local tide = require "tide"

-- `emit` calls its listeners at once, so two events that emit each other never get back to the loop.
local link = tide.emitter()
link:on("request", function()
  link:emit("response")
end)
link:on("response", function()
  link:emit("request")
end)

local _, err = pcall(link.emit, link, "request")
print("Error: " .. err.message)

-- A listener that is added for each job and never removed is a leak. The eleventh gives one warning.
tide.events:on("warning", function(warning)
  print("Warning: " .. warning.message)
end)

local leaky, tidy = tide.emitter(), tide.emitter()
for _ = 1, 20 do
  local function on_data() end
  leaky:on("data", on_data)

  tidy:on("data", on_data)
  tidy:off("data", on_data)
end
print(("%d listeners left without off, %d with it"):format(leaky:listener_count("data"), tidy:listener_count("data")))

tide.run()
