---TLS on sockets. OpenSSL is loaded on first use.
local core = require "tide.core"
local check = require "tide.internal.check"
local options = require "tide.net.options"

local openssl = require "tide.internal.part"("tls", "TLS", "libssl-dev")

---@class tide.TlsOptions
---@field ca string? a file of certificates to trust, in the place of the system's
---@field cert string?
---@field key string?
---@field server_name string?
---@field verify boolean?
---@field server boolean? for `start_tls`: whether this side is the server

local RULES = {
  ca = options.text,
  cert = options.text,
  key = options.text,
  server_name = options.text,
  verify = check.boolean,
  server = check.boolean,
}

local tls = {}

-- The name that each client socket was asked to connect to. Kept in the core, so that it survives a reload.
core.net.hosts = core.net.hosts or setmetatable({}, { __mode = "k" })
local hosts = core.net.hosts

---@param socket tide.Socket
---@param host string
function tls.remember_host(socket, host)
  hosts[socket] = host
end

---@param name string the function's
---@param given boolean|tide.TlsOptions?
---@return tide.TlsOptions
local function checked(name, given)
  return check.options(name, 1, given ~= true and given or nil, RULES)
end

---@param name string the function's
---@param given boolean|tide.TlsOptions?
---@param host string?
---@return userdata codec
function tls.client_codec(name, given, host)
  local settings = checked(name, given)
  return openssl().context(settings, false):codec(settings.server_name or host)
end

---@param name string the function's
---@param given boolean|tide.TlsOptions?
---@return tide.TlsContext
function tls.server_context(name, given)
  local settings = checked(name, given)
  if not settings.cert then check.fail(name, 1, "a TLS server needs 'cert' and 'key'") end
  return openssl().context(settings, true)
end

---A socket whose handshake has failed is of no further use, and must never go on as a plain one.
---@param socket tide.Socket
---@param codec userdata
function tls.shake_hands(socket, codec)
  local ok, err = pcall(core.net.start_codec, socket, codec)
  if ok then return end
  if type(err) ~= "table" or err.code ~= "EALREADY" then pcall(socket.close, socket) end
  error(err, 0)
end

---Turns a plain connection into an encrypted one. The side that connected is the client.
---@param socket tide.Socket
---@param given boolean|tide.TlsOptions?
---@return tide.Socket
function core.net.socket_methods.start_tls(socket, given)
  local is_server = checked("start_tls", given).server
  if is_server == nil then is_server = not hosts[socket] end
  core.begin_wait()
  local codec = is_server and tls.server_context("start_tls", given):codec()
    or tls.client_codec("start_tls", given, hosts[socket])
  tls.shake_hands(socket, codec)
  return socket
end

return tls
