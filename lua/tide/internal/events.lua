---The emitter's two waiting methods, `wait` and `stream`.
local core = require "tide.core"
local check = require "tide.internal.check"

local DEFAULT_LIMIT = 65536
local STREAM_OPTIONS = { close = check.event_name, limit = check.count(1) }

---Listeners on one emitter that are removed together.
---@class tide.Subscription
---@field emitter tide.Emitter
---@field listeners table<userdata, any> each listener's event
local Subscription = {}
Subscription.__index = Subscription

---@param emitter tide.Emitter
---@return tide.Subscription
local function subscribe(emitter)
  return setmetatable({ emitter = emitter, listeners = {} }, Subscription)
end

---@param name any
---@param fn function
function Subscription:on(name, fn)
  self.listeners[core.listen(self.emitter, name, fn)] = name
end

function Subscription:close()
  for listener, name in pairs(self.listeners) do
    self.listeners[listener] = nil
    core.unlisten(self.emitter, name, listener)
  end
end
Subscription.__close = Subscription.close

---Waits for the next such event and returns its arguments. An "error" event raises.
---@param emitter tide.Emitter
---@param name any
---@return any ...
local function wait(emitter, name)
  core.begin_wait()
  local subscription <close> = subscribe(emitter)
  local arrival, deliver = core.deferred()
  -- The values travel in a table, or a sole promise among them would be adopted.
  local function listener(ok)
    return function(...)
      subscription:close()
      deliver(ok, table.pack(...))
    end
  end
  subscription:on(name, listener(true))
  if name ~= "error" then subscription:on("error", listener(false)) end
  local ok, values = arrival:await()
  if not ok then error(values[1], 0) end
  return table.unpack(values, 1, values.n)
end

---The events that a `for` has yet to take.
---@class tide.EventBuffer
---@field subscription tide.Subscription
---@field events table<integer, table>
---@field taken integer
---@field received integer
---@field ending { failed: boolean, error: any }? what follows the last event
---@field arrival tide.Promise? what the reader awaits while there is nothing to take
---@field wake function?
local Buffer = {}
Buffer.__index = Buffer

function Buffer:notify()
  local wake = self.wake
  self.arrival, self.wake = nil, nil
  if wake then wake() end
end

---@param failed boolean
---@param err any
function Buffer:finish(failed, err)
  self.ending = self.ending or { failed = failed, error = err }
  self.subscription:close()
  self:notify()
end

function Buffer:__close()
  self:finish(false)
end

---@param limit number
---@param ... any
function Buffer:add(limit, ...)
  if self.ending then return end
  if self.received - self.taken >= limit then
    return self:finish(true, core.error("EOVERFLOW", ("more than %d events wait to be read"):format(limit)))
  end
  self.received = self.received + 1
  self.events[self.received] = table.pack(...)
  self:notify()
end

---@return integer? n
---@return any ...
function Buffer:take()
  repeat
    if self.taken == self.received and not self.ending and not self.arrival then
      self.arrival, self.wake = core.deferred()
    end
    (self.arrival or core.resolve()):await()
  until self.taken < self.received or self.ending
  if self.taken == self.received then
    if self.ending.failed then error(self.ending.error, 0) end
    return nil
  end
  self.taken = self.taken + 1
  local values = self.events[self.taken]
  self.events[self.taken] = nil
  return self.taken, table.unpack(values, 1, values.n)
end

---Iterates over the events from now on, giving a count and then the arguments.
---@param emitter tide.Emitter
---@param name any
---@param options { close: any, limit: integer? }?
---@return fun(): integer?, ... iterator
---@return nil, nil
---@return tide.EventBuffer closer
local function stream(emitter, name, options)
  options = check.options("stream", 2, options, STREAM_OPTIONS)
  local limit = options.limit or DEFAULT_LIMIT
  local subscription = subscribe(emitter)
  local buffer = setmetatable({ subscription = subscription, events = {}, taken = 0, received = 0 }, Buffer)
  subscription:on(name, function(...) buffer:add(limit, ...) end)
  if options.close ~= nil then subscription:on(options.close, function() buffer:finish(false) end) end
  if name ~= "error" then subscription:on("error", function(err) buffer:finish(true, err) end) end
  return function() return buffer:take() end, nil, nil, buffer
end

core.emitter_methods.wait = wait
core.emitter_methods.stream = stream
