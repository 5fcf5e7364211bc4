---What a test can change for those after it, apart from its work: the clock, and the listeners of `tide.events`.
local tide = require "tide"
local core = require "tide.core"

local surroundings = {}

---@class tide.Surroundings
---@field clock tide.ClockOptions? nil while it is real
---@field epoch number? how far a virtual `tide.time` is ahead of `tide.now`
---@field listeners table<any, table<any, boolean>>

---@param visit fun(name: any, listener: function)
local function each_listener(visit)
  for _, name in ipairs(tide.events:event_names()) do
    for _, listener in ipairs(tide.events:listeners(name)) do
      visit(name, listener)
    end
  end
end

---@param saved tide.Surroundings
local function has_listener(saved, name, listener)
  return saved.listeners[name] and saved.listeners[name][listener]
end

---@param saved tide.Surroundings
local function add_listener(saved, name, listener)
  saved.listeners[name] = saved.listeners[name] or {}
  saved.listeners[name][listener] = true
end

---@return tide.Surroundings
function surroundings.save()
  local clock = core.clock.settings()
  local saved = { clock = clock, epoch = clock and tide.time() - tide.now(), listeners = {} }
  each_listener(function(name, listener) add_listener(saved, name, listener) end)
  return saved
end

---An "error" listener that stayed would take the errors of every later test.
---@param saved tide.Surroundings
function surroundings.restore(saved)
  each_listener(function(name, listener)
    if not has_listener(saved, name, listener) then tide.events:off(name, listener) end
  end)
  if not saved.clock then return core.clock.real() end
  core.clock.virtual() -- stops `now`
  core.clock.virtual({ auto = saved.clock.auto, settle = saved.clock.settle, start = tide.now() + saved.epoch })
end

---Has `saved` take in what has changed since `before`.
---@param saved tide.Surroundings
---@param before tide.Surroundings
function surroundings.add_changes(saved, before)
  each_listener(function(name, listener)
    if not has_listener(before, name, listener) then add_listener(saved, name, listener) end
  end)
  local now = surroundings.save()
  local old, new = before.clock or {}, now.clock or {}
  if now.epoch ~= before.epoch or new.auto ~= old.auto or new.settle ~= old.settle then
    saved.clock, saved.epoch = now.clock, now.epoch
  end
end

return surroundings
