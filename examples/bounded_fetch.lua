-- Usage: bounded_fetch.lua [count [url]]
-- Fetches a page 100,000 times, 50 at a time. Only those 50 exist at any moment, so memory stays flat.
local tide, http, jobs = require "tide", require "tide.http", require "tide.jobs"
local find_page = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/page.lua")

local count = math.tointeger(tonumber(arg[1] or 100000)) or error("the count must be a whole number")

tide.run(function()
  local url, _ <close> = find_page(arg[2])
  -- A list that stores nothing. An iterator would do too, but the bar needs a length.
  local urls = setmetatable({}, { __len = function() return count end, __index = function() return url end })
  local done, bytes = 0, 0

  jobs.each(urls, { concurrency = 50, progress = true }, function(address)
    local body = http.get(address).body
    done, bytes = done + 1, bytes + #body
  end)
  print(("%d pages, %d bytes, with %.1f MB of Lua memory in use"):format(done, bytes, collectgarbage("count") / 1024))
end)
