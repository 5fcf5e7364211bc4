---A count of units, and a line of tasks that each want one. Every step takes constant time.
---
---A cancelled task stays in the line until it resumes, and nothing shows that it is cancelled. So a unit is only
---promised to a waiter, which takes it once it runs. One that leaves by an error passes the promise on.
local core = require "tide.core"

local AT_HAND = core.resolve()

---The line is a ring through the gate itself. Places with a promised unit come first.
---@class tide.Gate
---@field free number the units that are promised to nobody
---@field waiting integer how many places have no promise
---@field cursor tide.Place|tide.Gate the first of those, or else the gate
---@field next tide.Place|tide.Gate
---@field previous tide.Place|tide.Gate
local Gate = {}
Gate.__index = Gate

---A place in the line, for a `<close>` variable.
---@class tide.Place
---@field gate tide.Gate
---@field value any what its task has brought along
---@field is_promised boolean
---@field keeps_unit boolean whether the unit goes with it when it leaves
---@field is_dismissed boolean?
---@field wake function|false
---@field next tide.Place|tide.Gate
---@field previous tide.Place|tide.Gate
local Place = {}
Place.__index = Place

---@param units number
---@return tide.Gate
function Gate.new(units)
  local gate = setmetatable({ free = units, waiting = 0 }, Gate)
  gate.cursor, gate.next, gate.previous = gate, gate, gate
  return gate
end

---Adds a unit.
---@return tide.Place? place the one that it is promised to
function Gate:add()
  if self.waiting == 0 then
    self.free = self.free + 1
    return nil
  end
  local place = self.cursor --[[@as tide.Place]]
  self.cursor, self.waiting, place.is_promised = place.next, self.waiting - 1, true
  if place.wake then place.wake() end
  return place
end

---Takes a unit away: a free one, or else the one that was promised last.
function Gate:withdraw()
  if self.free > 0 then
    self.free = self.free - 1
    return
  end
  local place = self.cursor.previous --[[@as tide.Place]]
  self.cursor, self.waiting, place.is_promised = place, self.waiting + 1, false
end

---Gives a unit to everyone, now and from now on.
function Gate:open()
  for _ = 1, self.waiting do
    self:add()
  end
  self.free = math.huge
end

function Gate:dismiss_waiting()
  local place = self.cursor --[[@as tide.Place]]
  for _ = 1, self.waiting do
    place:dismiss()
    place = place.next --[[@as tide.Place]]
  end
end

---@param value any
---@return tide.Place
function Gate:join(value)
  local last, is_promised = self.previous, self.free > 0
  local place = setmetatable({
    gate = self, value = value, is_promised = is_promised, keeps_unit = false, wake = false,
    next = self, previous = last,
  }, Place)
  last.next, self.previous = place, place
  if is_promised then
    self.free = self.free - 1
  else
    if self.waiting == 0 then self.cursor = place end
    self.waiting = self.waiting + 1
  end
  return place
end

---Waits for a unit, for a microtask at least. The unit passes on when the place is closed, unless `keeps_unit` is set.
---@return boolean has_unit false if it was dismissed
function Place:wait()
  if self.is_promised then AT_HAND:await() end
  while not self.is_promised and not self.is_dismissed do
    local arrival
    arrival, self.wake = core.deferred()
    arrival:await()
  end
  return self.is_promised
end

---Ends the wait, with or without a unit.
function Place:dismiss()
  self.is_dismissed = true
  if self.wake then self.wake() end
end

function Place:__close()
  local gate, before, after = self.gate, self.previous, self.next
  before.next, after.previous = after, before
  if not self.is_promised then
    gate.waiting = gate.waiting - 1
    if gate.cursor == self then gate.cursor = after end
  elseif not self.keeps_unit then
    gate:add()
  end
end

return Gate
