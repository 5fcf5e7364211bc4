-- Usage: fetch_one.lua [url]
-- Waits for one page. The call reads like a blocking one, but the loop runs meanwhile.
local tide, http = require "tide", require "tide.http"
local find_page = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/page.lua")

tide.run(function()
  local url, _ <close> = find_page(arg[1])
  print(("%d bytes"):format(#http.get(url).body))
end)
