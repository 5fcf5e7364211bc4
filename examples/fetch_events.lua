-- Usage: fetch_events.lua [url]
-- 100 fetches as events: "request" starts one, "response" collects it, and "end" follows the last.
local tide, http = require "tide", require "tide.http"
local find_page = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/page.lua")

local COUNT = 100
local url, server = find_page(arg[1])
local fetcher, responses = tide.emitter(), {}

-- A listener may wait, and `emit` returns when it does. So the fetches run side by side.
fetcher:on("request", function() fetcher:emit("response", http.get(url)) end)

fetcher:on("response", function(response)
  responses[#responses + 1] = response
  if #responses < COUNT then return end
  print(#responses .. " responses")
  fetcher:emit("end")
end)

fetcher:on("end", function()
  print("end")
  if server then server:close() end
end)

for _ = 1, COUNT do
  fetcher:emit("request")
end
tide.run()
