-- Lookups and file reads block, so they run on a pool of threads. The loop's own thread stays free for the interval.
local tide, dns, fs = require "tide", require "tide.dns", require "tide.fs"

local samples = arg[0]:gsub("[^/]+$", "data/")

local look_up = tide.async(function(host)
  print(host .. " is " .. dns.lookup(host))
end)

local measure = tide.async(function(file)
  print(file .. " has " .. #fs.read_file(samples .. file) .. " bytes")
end)

tide.run(function()
  local ticker = tide.set_interval(10, print, "tick")
  for _, file in ipairs { "fileA.txt", "fileB.json" } do
    tide.all({ look_up("localhost"), measure(file) }):await()
    tide.sleep(25)
  end
  ticker:cancel()
end)
