---The store on Redis or Valkey.
local core = require "tide.core"
local server_url = require "tide.net.server_url"
local new_link = require "tide.queue.redis_link"
local SCRIPT = require "tide.queue.redis_script"
local store = require "tide.queue.store"

local KEY_NAMES = { "version", "data", "policies", "attempts", "tokens", "errors", "waiting", "active", "done", "dead" }

---@class tide.RedisStore: tide.Store
---@field link tide.RedisLink
---@field keys string[]
---@field ask fun(...): any
---@field digest string of the script
local Store = { sleep = core.real_sleep }
Store.__index = Store

---@param ask function
---@param ... string|integer
---@return any
function Store:move_by(ask, ...)
  local words = table.move({ ... }, 1, select("#", ...), #self.keys + 1, table.move(self.keys, 1, #self.keys, 1, {}))
  return ask("EVALSHA", self.digest, #self.keys, table.unpack(words))
end

---@param ... string|integer
---@return any
function Store:move(...)
  return self:move_by(self.ask, ...)
end

function Store:add(id, data, policy, delay)
  return self:move("add", id, data, policy, delay) == 1
end

function Store:take(count, lease, token)
  return store.jobs_of(self:move("take", count, lease, token))
end

function Store:recover(lease, token)
  return store.jobs_of(self:move("recover", lease, token))
end

function Store:retake(lease, token)
  return store.jobs_of(self:move("retake", lease, token))
end

function Store:renew(id, token, lease)
  return self:move("renew", id, token, lease) == 1
end

function Store:finish(id, token, outcome, ms, text)
  return self:move("finish", id, token, outcome, ms, text or "") == 1
end

function Store:peek()
  local reply = self:move("peek")
  return reply[1] or nil, reply[2] or nil
end

function Store:prune(count)
  return self:move("prune", count)
end

function Store:counts()
  local reply = self:move("counts")
  return { waiting = reply[1], delayed = reply[2], active = reply[3], dead = reply[4] }
end

function Store:state(id)
  return self:move("state", id) or nil
end

function Store:dead()
  return store.jobs_of(self:move("dead"))
end

function Store:revive(id)
  return self:move("revive", id) == 1
end

function Store:close()
  self.link:close()
end

---Runs on each new connection, since a server that has restarted has forgotten the script.
---@param name string
---@param ask function
function Store:prepare(name, ask)
  self.digest = ask("SCRIPT", "LOAD", SCRIPT)
  local version = self:move_by(ask, "open")
  if not version then store.refuse(("the keys of '%s' on Redis hold something other than a queue"):format(name)) end
  store.check_version(math.tointeger(tonumber(version)) or version, ("the queue '%s' on Redis"):format(name))
end

---@param url string
---@param tls tide.TlsOptions?
---@return tide.RedisSettings
local function settings_of(url, tls)
  local settings = server_url(url, { redis = 6379, rediss = 6379 })
  if not (settings and settings.path:find("^%d*$")) then
    error(core.error("EINVAL", "redis://[[user]:password@]host[:port][/database] expected", { retryable = false }))
  end
  settings.database = settings.path ~= "" and settings.path or nil
  settings.tls = settings.scheme == "rediss" and (tls or true) or nil
  -- A lone word before the @ is a password, as redis-cli reads it.
  if not settings.password then settings.user, settings.password = nil, settings.user end
  if settings.user == "" then settings.user = nil end
  return settings
end

---Waits.
---@param url string
---@param name string
---@param tls tide.TlsOptions?
---@return tide.Store
return function(url, name, tls)
  local self = setmetatable({ keys = {} }, Store)
  for index, key in ipairs(KEY_NAMES) do
    self.keys[index] = ("tide:{%s}:%s"):format(name, key)
  end
  local link = new_link(settings_of(url, tls), function(ask) self:prepare(name, ask) end)
  self.link, self.ask = link, function(...) return link:ask(...) end
  local ok, err = pcall(self.ask, "PING")
  if ok then return self end
  link:close()
  error(err, 0)
end
