-- Gives the examples a page to fetch: the one at `url`, or else one of 1 KB on a server of their own.
local http = require "tide.http"

---@param url string?
---@return string url
---@return tide.HttpServer? server for the caller to close
return function(url)
  if url then return url end
  local page = ("x"):rep(1024)
  local server = http.serve(function() return page end)
  return ("http://%s:%d/"):format(server:address()), server
end
