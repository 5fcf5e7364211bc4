---A queue of values, none of them nil.
---@class tide.Fifo
---@field size integer
---@field first integer the oldest value's key in `values`
---@field values table<integer, any>
local Fifo = {}
Fifo.__index = Fifo

---@return tide.Fifo
function Fifo.new()
  return setmetatable({ size = 0, first = 1, values = {} }, Fifo)
end

---@param value any
function Fifo:push(value)
  local size = self.size
  self.values[self.first + size] = value
  self.size = size + 1
end

---@return any oldest nil if there is none
function Fifo:peek()
  return self.values[self.first]
end

---@return any oldest nil if there is none
function Fifo:pop()
  local values, first, size = self.values, self.first, self.size
  if size == 0 then return nil end
  local value = values[first]
  values[first] = nil
  self.size, self.first = size - 1, size == 1 and 1 or first + 1
  return value
end

return Fifo
