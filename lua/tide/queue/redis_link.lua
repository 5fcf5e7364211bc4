---One connection to Redis, which any number of tasks share. The commands of a turn leave together, and a task runs to
---carry them only while there are any, so an idle link does not keep the loop alive.
local tide = require "tide"
local core = require "tide.core"
local net = require "tide.net"

local hiredis = require "tide.internal.part"("hiredis", "queues on Redis", "libhiredis-dev")

local TIMEOUT_MS = 10000
-- The replies of a server that is starting, full, failing over or unable to save.
local PASSING = {
  LOADING = true, BUSY = true, OOM = true, MISCONF = true, READONLY = true, MASTERDOWN = true, TRYAGAIN = true,
  NOREPLICAS = true, NOSCRIPT = true,
}

---@class tide.RedisSettings
---@field host string
---@field port integer
---@field tls boolean|tide.TlsOptions?
---@field user string?
---@field password string?
---@field database string?

---@class tide.RedisLink
---@field settings tide.RedisSettings
---@field on_connect fun(ask: fun(...): any)
---@field codec tide.Resp
---@field socket tide.Socket?
---@field commands string[] not sent yet
---@field answers function[] one for each of those
---@field is_carrying boolean?
---@field is_stale boolean?
---@field is_closed boolean?
local Link = {}
Link.__index = Link

---@param reply any
---@return any
local function unless_error(reply)
  if type(reply) ~= "table" or not reply.error then return reply end
  local text = reply.error
  local is_denied = text:find("^NOAUTH") or text:find("^WRONGPASS") or text:find("^NOPERM") or text:find("^ERR AUTH")
  local may_pass = text:find("^ERR max number of clients") ~= nil
  for word in text:gmatch("%u+") do
    may_pass = may_pass or PASSING[word] == true
  end
  error(core.error(is_denied and "EAUTH" or "EREDIS", "Redis answered: " .. text, { retryable = may_pass }))
end

---@return any
function Link:read_reply()
  local reply = self.codec:next()
  while reply == nil do
    local bytes = core.real_timeout(TIMEOUT_MS, self.socket.read_some, self.socket)
    if not bytes then error(core.error("ECONNRESET", "Redis closed the connection")) end
    self.codec:feed(bytes)
    reply = self.codec:next()
  end
  return reply
end

function Link:connect()
  local settings = self.settings
  self.codec = hiredis().new()
  self.socket = net.connect({ host = settings.host, port = settings.port, tls = settings.tls, timeout = math.huge })
  local function ask(...)
    self.socket:write(self.codec:format(...))
    return unless_error(self:read_reply())
  end
  if settings.password and settings.user then ask("AUTH", settings.user, settings.password) end
  if settings.password and not settings.user then ask("AUTH", settings.password) end
  if settings.database then ask("SELECT", settings.database) end
  self.on_connect(ask)
end

function Link:disconnect()
  local socket = self.socket
  self.socket = nil
  if socket then pcall(core.real_timeout, 1, socket.close, socket) end
end

---@param commands string[]
---@param answers function[]
function Link:exchange(commands, answers)
  if not self.socket then core.real_timeout(TIMEOUT_MS, self.connect, self) end
  core.real_timeout(TIMEOUT_MS, self.socket.write, self.socket, table.concat(commands))
  for _, answer in ipairs(answers) do
    local reply = self:read_reply()
    answer(true, reply)
    -- A new connection finds the new master, and loads the script again.
    if type(reply) == "table" and reply.error and (reply.error:find("READONLY") or reply.error:find("^NOSCRIPT")) then
      self.is_stale = true
    end
  end
end

function Link:carry()
  while #self.commands > 0 do
    core.real_sleep(0)
    local commands, answers = self.commands, self.answers
    self.commands, self.answers, self.is_stale = {}, {}, false
    local ok, err = pcall(self.exchange, self, commands, answers)
    if not ok and type(err) == "table" and err.retryable == nil then err.retryable = err.code ~= "EPROTO" end
    for _, answer in ipairs(ok and {} or answers) do
      answer(false, err)
    end
    if not ok or self.is_stale then self:disconnect() end
  end
  self.is_carrying = false
  if self.is_closed then self:disconnect() end
end

---The carrier has no parent and is shielded, so that clean-up can still reach the server when all else is cancelled.
---@param link tide.RedisLink
local function start_carrier(link)
  link.is_carrying = true
  tide.promise(function()
    local _ <close> = setmetatable({}, { __close = function() link.is_carrying = false end })
    tide.shield(link.carry, link)
  end)
end

---Waits. A command whose connection is lost may or may not have been carried out.
---@param ... string|integer
---@return any
function Link:ask(...)
  core.begin_wait()
  if self.is_closed then error(core.error("EBADF", "the store is closed", { retryable = false })) end
  local arrival, answer = core.deferred()
  local place = #self.commands + 1
  self.commands[place], self.answers[place] = self.codec:format(...), answer
  if not self.is_carrying then start_carrier(self) end
  local ok, reply = arrival:await()
  if not ok then error(reply, 0) end
  return unless_error(reply)
end

function Link:close()
  self.is_closed = true
  if not self.is_carrying then self:disconnect() end
end

---@param settings tide.RedisSettings
---@param on_connect fun(ask: fun(...): any) prepares each new connection
---@return tide.RedisLink
return function(settings, on_connect)
  local link = { settings = settings, on_connect = on_connect, codec = hiredis().new(), commands = {}, answers = {} }
  return setmetatable(link, Link)
end
