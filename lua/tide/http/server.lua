---An HTTP server, and the work that it has to see through before it is closed.
local tide = require "tide"
local core = require "tide.core"
local check = require "tide.internal.check"
local net_server = require "tide.net.server"

local DEFAULT_MAX_BODY, DEFAULT_TIMEOUT_MS = 16 << 20, 60000

local RULES = { max_body = check.count(0), timeout = check.number }
for _, name in ipairs({ "host", "port", "path", "tls", "reuse_port" }) do
  RULES[name] = net_server.RULES[name]
end

---@alias tide.Handler fun(request: tide.ServerRequest): string|tide.ResponseOptions|nil

---@class tide.ServeOptions: tide.ListenOptions
---@field max_body integer?
---@field timeout number? for receiving a request, and for each wait on a client

---What a server's connections share.
---@class tide.HttpSite
---@field server tide.HttpServer
---@field handler tide.Handler
---@field max_body integer
---@field timeout number
---@field within function `tide.timeout`, or its twin that a virtual clock leaves alone
---@field work table<thread, tide.HttpConnection|true> connections, and the keepers of tasks that requests left
---@field is_closing boolean?
---@field drained tide.Promise?
---@field on_drained function?
local Site = {}
Site.__index = Site

local Tracked = {
  __close = function(tracked)
    local site = tracked.site
    site.work[tracked.thread] = nil
    if site.on_drained and not next(site.work) then site.on_drained() end
  end,
}

---Counts the running task as the server's work, until the result is closed.
---@param connection tide.HttpConnection?
---@return table
function Site:track(connection)
  local thread = coroutine.running()
  self.work[thread] = connection or true
  return setmetatable({ site = self, thread = thread }, Tracked)
end

---An executor has no parent, and runs at once, while the request's scope is still there.
---@param unfinished userdata
function Site:take_over(unfinished)
  tide.promise(function()
    local _ <close> = self:track()
    tide.scope(core.take_over, unfinished, function(err, traceback) net_server.report(self.server, err, traceback) end)
  end)
end

---@class tide.HttpServer: tide.Server
---@field package site tide.HttpSite
local Server = setmetatable({}, { __index = net_server.methods })

---Stops accepting, and waits for the requests in flight and the tasks that they left. It does not wait where it cannot:
---in a cancelled task, or in one of the server's own handlers.
function Server:close()
  local site = self.site
  net_server.methods.close(self)
  site.is_closing = true
  for _, connection in pairs(site.work) do
    if connection ~= true then connection:close_if_idle() end
  end
  if not next(site.work) or site.work[coroutine.running()] then return end
  if not site.drained then site.drained, site.on_drained = core.deferred() end
  pcall(site.drained.await, site.drained)
end

---@param given tide.ServeOptions|tide.Handler|nil
---@param handler tide.Handler?
---@return tide.HttpServer
return function(given, handler)
  if handler == nil and check.is_callable(given) then given, handler = nil, given --[[@as function]] end
  local options = check.options("serve", 1, given --[[@as table?]], RULES)
  check.argument("serve", 2, handler, check.callable)
  local serve_connection = require "tide.http.connection"
  local server = tide.emitter(Server) --[[@as tide.HttpServer]]
  local site = setmetatable({
    server = server, handler = handler, max_body = options.max_body or DEFAULT_MAX_BODY, work = {},
    timeout = options.timeout or DEFAULT_TIMEOUT_MS, within = options.timeout and tide.timeout or core.real_timeout,
  }, Site)
  server.site = site
  net_server.start("serve", server, options, function(socket) serve_connection(site, socket) end)
  return server
end
