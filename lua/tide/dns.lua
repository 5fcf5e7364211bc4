---Names to addresses, and DNS records. See docs/dns.md.
require "tide"
local core = require "tide.core"
local check = require "tide.internal.check"

local cares = require("tide.internal.part")("cares", "DNS records", "libc-ares-dev")

local DEFAULT_TIMEOUT, DEFAULT_TRIES, MOST_TRIES = 1000, 4, 16

---@class tide.dns
local dns = {
  lookup = core.dns.lookup,
}

---Gives a server in the one form that every version of c-ares reads alike, or nil if it is no server.
---@param server any
---@return string?
local function normal_form(server)
  if type(server) ~= "string" or server:find("[^%x.:%[%]]") then return nil end
  local host, port = server:match("^([%d.]+):(%d+)$")
  if not host then host, port = server:match("^%[(.+)%]:(%d+)$") end
  host, port = host or server:match("^%[(.+)%]$") or server, tonumber(port or 53)
  if not core.net.is_address(host) or port < 1 or port > 65535 then return nil end
  return (host:find(":") and "[%s]:%d" or "%s:%d"):format(host, port)
end

---@type table<string, tide.Rule>
local RULES = {
  servers = check.rule("list of addresses", function(value) return type(value) == "table" and #value > 0 end),
  timeout = check.rule("number above 0", function(value) return type(value) == "number" and value > 0 end),
  tries = check.rule("integer from 1 to " .. MOST_TRIES, function(value)
    return not check.count(1)(value) and value <= MOST_TRIES
  end),
}

---@param servers string[]
---@return string
local function server_list(servers)
  local list = {}
  for i = 1, #servers do
    list[i] = normal_form(servers[i])
    if not list[i] then
      local problem = "option 'servers': IP address with an optional port expected, got '%s'"
      check.fail("resolver", 1, problem:format(tostring(servers[i])))
    end
  end
  return table.concat(list, ",")
end

---Makes a resolver with servers or timeouts of its own.
---@param options { servers: string[]?, timeout: number?, tries: integer? }?
---@return tide.Resolver
function dns.resolver(options)
  options = check.options("resolver", 1, options, RULES)
  local servers, timeout = server_list(options.servers or {}), options.timeout
  local resolver = cares().resolver(servers, timeout or DEFAULT_TIMEOUT, options.tries or DEFAULT_TRIES, not timeout)
  return resolver
end

---@type tide.Resolver?
local system_resolver

---@return tide.Resolver
local function system()
  system_resolver = system_resolver or dns.resolver()
  return system_resolver
end

---Asks the system's servers for the records of a name. Waits, unless it is given a callback.
---@param name string
---@param record_type tide.RecordType|tide.RecordsCallback|nil "A" by default
---@param callback tide.RecordsCallback?
---@return any records or, with a callback, a request
function dns.resolve(name, record_type, callback)
  if callback == nil and check.is_callable(record_type) then
    record_type, callback = nil, record_type --[[@as tide.RecordsCallback]]
  end
  local result = system():resolve(name, record_type --[[@as tide.RecordType?]], callback)
  return result
end

---Asks the system's servers for the names of an address. Waits, unless it is given a callback.
---@param address string
---@param callback tide.RecordsCallback?
---@return any names or, with a callback, a request
function dns.reverse(address, callback)
  local result = system():reverse(address, callback)
  return result
end

return dns
