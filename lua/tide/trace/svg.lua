---Just enough SVG. Whatever is put in stays text.
local svg = {}

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;" }

---@param text string
---@return string
function svg.text(text)
  return (text:gsub('[&<>"]', ENTITIES))
end

---@param value string|number
---@return string
local function attribute(value)
  if type(value) == "string" then return svg.text(value) end
  -- Tenths are written as whole numbers, since "%f" would follow the locale.
  local tenths = math.floor(math.abs(value) * 10 + 0.5)
  return ("%s%d%s"):format(value < 0 and "-" or "", tenths // 10, tenths % 10 > 0 and "." .. tenths % 10 or "")
end

---@param name string
---@param attributes (string|number)[] names and values, in turn
---@param content string? markup
---@return string
function svg.element(name, attributes, content)
  local parts = { "<" .. name }
  for index = 1, #attributes, 2 do
    parts[#parts + 1] = ('%s="%s"'):format(attributes[index], attribute(attributes[index + 1]))
  end
  return table.concat(parts, " ") .. (content and ">" .. content .. "</" .. name .. ">" or "/>")
end

return svg
