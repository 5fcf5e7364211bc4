---Making connections.
local tide = require "tide"
local core = require "tide.core"
local check = require "tide.internal.check"
local options = require "tide.net.options"
local tls = require "tide.net.tls"

local DEFAULT_TIMEOUT_MS = 30000
-- How long one address has to itself before the next is tried beside it (RFC 8305).
local HEAD_START_MS = 250
local FULL_BACKLOG_PAUSE_MS = 5

local RULES = options.of_streams({ timeout = check.number })

---A Unix socket whose backlog is full refuses, where TCP would keep trying.
---@param path string
---@return tide.Socket
local function connect_to_path(path)
  while true do
    local ok, result = tide.try(core.net.connect, path)
    if ok then return result end
    if result.code ~= "EAGAIN" then error(result, 0) end
    core.real_sleep(FULL_BACKLOG_PAUSE_MS)
  end
end

---@class tide.ConnectRace
---@field socket tide.Socket?
---@field errors any[]
---@field tasks tide.Task[]

---@param race tide.ConnectRace
---@param address string
---@param port integer
local function attempt(race, address, port)
  local ok, result = tide.try(core.net.connect, address, port)
  if not ok then return table.insert(race.errors, result) end
  if race.socket then return result:close() end
  race.socket = result
  for _, task in ipairs(race.tasks) do
    task:cancel()
  end
end

---@param race tide.ConnectRace
---@param addresses { address: string }[]
---@param port integer
local function run_race(race, addresses, port)
  for _, entry in ipairs(addresses) do
    local task = tide.spawn(attempt, race, entry.address, port)
    local head_start = tide.spawn(core.real_sleep, HEAD_START_MS)
    table.insert(race.tasks, task)
    table.insert(race.tasks, head_start)
    tide.race({ task, head_start }):catch(function() end):await()
    head_start:cancel()
    if race.socket then return end
  end
end

---@param host string
---@param port integer
---@return tide.Socket
local function connect_to_host(host, port)
  if core.net.is_address(host) then return core.net.connect(host, port) end
  local addresses = core.dns.lookup(host, { all = true })
  if #addresses == 1 then return core.net.connect(addresses[1].address, port) end
  local race = { errors = {}, tasks = {} }
  local ok, err = pcall(tide.scope, run_race, race, addresses, port)
  if race.socket then return race.socket end
  if not ok then error(err, 0) end
  race.errors[1].errors = table.move(race.errors, 2, #race.errors, 1, {})
  error(race.errors[1], 0)
end

---@param given tide.ConnectOptions
---@param codec userdata?
---@return tide.Socket
local function open(given, codec)
  local socket = given.path and connect_to_path(given.path) or connect_to_host(given.host or "localhost", given.port)
  core.net.set_limits(socket, given.max_line, given.max_read)
  tls.remember_host(socket, given.host or "localhost")
  if codec then tls.shake_hands(socket, codec) end
  return socket
end

---The error of a deadline knows nothing of what it cut short.
---@param given tide.ConnectOptions
---@param ms number
---@return tide.Error
local function timed_out(given, ms)
  local host = not given.path and (given.host or "localhost") or nil
  local place = given.path or (host and host:find(":") and "[%s]:%d" or "%s:%d"):format(host, given.port)
  local fields = { syscall = "connect", host = host, port = given.port, path = given.path }
  return core.error("ETIMEDOUT", ("timed out after %s ms, connect '%s'"):format(ms, place), fields)
end

---@class tide.ConnectOptions
---@field host string?
---@field port integer?
---@field path string?
---@field tls boolean|tide.TlsOptions?
---@field timeout number?
---@field max_line integer?
---@field max_read integer?

---Connects, trying each address of a name.
---@param given tide.ConnectOptions
---@return tide.Socket
local function connect(given)
  check.argument("connect", 1, given, check.table)
  check.options("connect", 1, given, RULES)
  options.check_place("connect", given)
  if not given.path and not given.port then check.fail("connect", 1, "'port' or 'path' expected") end
  local codec = given.tls and tls.client_codec("connect", given.tls, given.host or "localhost") or nil
  local within = given.timeout and tide.timeout or core.real_timeout
  local ms = given.timeout or DEFAULT_TIMEOUT_MS
  local ok, result = pcall(within, ms, open, given, codec)
  if ok then return result end
  local is_deadline = type(result) == "table" and result.code == "ETIMEDOUT" and not result.syscall
  error(is_deadline and timed_out(given, ms) or result, 0)
end

return connect
