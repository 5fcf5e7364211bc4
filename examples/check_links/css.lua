-- Finds the links in a style attribute or element. Each step moves forward, so the time is linear.

local CLOSERS = { ['"'] = '[\\"\n]', ["'"] = "[\\'\n]" }

---@param text string
---@param at integer the opening quote
---@return string content
---@return integer after
local function read_string(text, at)
  local closer = CLOSERS[text:sub(at, at)]
  local stop = text:find(closer, at + 1)
  while stop and text:sub(stop, stop) == "\\" do
    stop = text:find(closer, stop + 2)
  end
  stop = stop or #text + 1
  return text:sub(at + 1, stop - 1), stop + 1
end

---@param text string
---@param at integer
---@return integer after
---@return string? link
local function read_token(text, at)
  if text:find("^/%*", at) then return (text:find("*/", at + 2, true) or #text) + 2 end
  local start = text:match("^%f[%w-][uU][rR][lL]%(%s*()", at) or text:match("^@[iI][mM][pP][oO][rR][tT]%s*()[\"']", at)
  if text:find("^[\"']", start or at) then
    local content, after = read_string(text, start or at)
    return after, start and content
  end
  if not start then return at + 1 end
  local link, after = text:match("^([^)]*)()", start)
  return after, link
end

---@param text string
---@param add fun(link: string)
return function(text, add)
  local at = 1
  while at do
    local after, link = read_token(text, at)
    if link then add((link:gsub("\\(%p)", "%1"))) end
    at = text:find("[/\"'@uU]", after)
  end
end
