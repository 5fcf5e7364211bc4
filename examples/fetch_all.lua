-- Usage: fetch_all.lua [url]
-- Starts 100 fetches at once, and waits for them all.
local tide, http = require "tide", require "tide.http"
local find_page = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/page.lua")

tide.run(function()
  local url, _ <close> = find_page(arg[1])
  local start, fetches = tide.now(), {}
  for index = 1, 100 do
    fetches[index] = tide.spawn(http.get, url)
  end
  local pages = tide.all(fetches):await()
  print(("%d pages in %.0f ms"):format(#pages, tide.now() - start))
end)
