---What the checks of a message's fields share.
local check = require "tide.internal.check"

local fields = {}

---@param problem string
function fields.refuse(problem)
  check.fail("send", 1, problem)
end

---@type tide.Rule
function fields.text(value)
  if type(value) ~= "string" then return check.string(value) end
  if not utf8.len(value) then return "string is not UTF-8" end
end

---Text for a header.
---@type tide.Rule
function fields.line(value)
  if type(value) == "string" and not value:find("^[^\r\n\0]*$") then return "string contains a CR, an LF or a NUL" end
  return fields.text(value)
end

---Whatever came after a hole, or under another key, would be left out without a word.
---@type tide.Rule
function fields.list(value)
  if type(value) ~= "table" then return check.table(value) end
  local count = 0
  for _ in pairs(value) do
    count = count + 1
    if value[count] == nil then return "list expected, got a table with holes or other keys" end
  end
end

return fields
