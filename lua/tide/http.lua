---HTTP clients and servers. See docs/http.md and docs/http-server.md.
require "tide"
local client = require "tide.http.client"
local url = require "tide.http.url"

local shared = client.new()

---@class tide.http
local http = {
  request = shared.request,
  get = shared.get,
  head = shared.head,
  post = shared.post,
  put = shared.put,
  patch = shared.patch,
  delete = shared.delete,
  client = client.new,
  parse_url = url.parse,
  resolve_url = url.resolve,
  serve = require "tide.http.server",
  router = require "tide.http.router",
}

return http
