---Writes what a handler returned as an HTTP/1.1 response.
local core = require "tide.core"
local check = require "tide.internal.check"
local date = require "tide.internal.date"
local headers = require "tide.http.headers"

local respond = {}

---@class tide.ResponseOptions
---@field status integer?
---@field headers tide.Headers?
---@field body? string|fun(): string?
---@field json any

local REASONS = {
  [200] = "OK", [201] = "Created", [202] = "Accepted", [204] = "No Content", [206] = "Partial Content",
  [301] = "Moved Permanently", [302] = "Found", [303] = "See Other", [304] = "Not Modified",
  [307] = "Temporary Redirect", [308] = "Permanent Redirect", [400] = "Bad Request", [401] = "Unauthorized",
  [403] = "Forbidden", [404] = "Not Found", [405] = "Method Not Allowed", [408] = "Request Timeout", [409] = "Conflict",
  [410] = "Gone", [413] = "Content Too Large", [415] = "Unsupported Media Type", [422] = "Unprocessable Content",
  [429] = "Too Many Requests", [431] = "Request Header Fields Too Large", [500] = "Internal Server Error",
  [501] = "Not Implemented", [502] = "Bad Gateway", [503] = "Service Unavailable", [504] = "Gateway Timeout",
}
-- The server frames the body itself, so a handler cannot get that wrong.
local FRAMING = { ["content-length"] = true, ["transfer-encoding"] = true, connection = true }
-- Text from a user must not be taken for a page.
local PLAIN_TEXT = "content-type: text/plain; charset=utf-8\r\n"

local RULES = {
  status = check.rule("status from 200 to 599", function(value)
    return math.type(value) == "integer" and value >= 200 and value <= 599
  end),
  headers = headers.rule,
  body = check.rule("string or iterator", function(value)
    return type(value) == "string" or check.is_callable(value)
  end),
  json = function() end,
}

local time, type, second, date_line = os.time, type, nil, ""
---@type table<integer, string> this second's heads of plain strings, by length
local text_heads = {}

---@return string
local function current_date_line()
  if time() ~= second then
    second, text_heads = time(), {}
    date_line = "date: " .. date(second, "GMT") .. "\r\n"
  end
  return date_line
end

-- Lua writes a number with `snprintf`, which costs as much as the rest of a head.
local LONGEST_CACHED = 4096
local LENGTH_LINES = setmetatable({}, {
  __index = function(lines, length)
    local line = "content-length: " .. length .. "\r\n"
    if length <= LONGEST_CACHED then lines[length] = line end
    return line
  end,
})

local STATUS_LINES = setmetatable({}, {
  __index = function(lines, status)
    lines[status] = ("HTTP/1.1 %d %s\r\n"):format(status, REASONS[status] or "")
    return lines[status]
  end,
})

---@param given tide.Headers
---@param content_type string the line to use if they have none
---@return string lines
---@return boolean closes
---@return integer? length the one that they state
local function header_lines(given, content_type)
  local lines, closes, own_date, length = {}, false, current_date_line(), nil
  for name, value in pairs(given) do
    local key = name:lower()
    if key == "content-type" then content_type = "" end
    if key == "date" then own_date = "" end
    if key == "content-length" then length = math.tointeger(tonumber(tostring(value):match("^%d+$") or "")) end
    closes = closes or key == "connection" and tostring(value):lower() == "close"
    for _, member in ipairs(FRAMING[key] and {} or type(value) == "table" and value or { value or nil }) do
      lines[#lines + 1] = name .. ": " .. member .. "\r\n"
    end
  end
  return table.concat(lines) .. content_type .. own_date, closes, length
end

---@param response any
---@return string?
local function problem_of(response)
  if type(response) ~= "table" then return "a string or a table expected, got " .. type(response) end
  for key, value in pairs(response) do
    local problem = not RULES[key] and "unknown field" or RULES[key](value)
    if problem then return ("'%s': %s"):format(tostring(key), problem) end
  end
  if response.body and response.json ~= nil then return "it has both 'body' and 'json'" end
end

local json

---@param value any
---@return string
local function encode(value)
  json = json or require "tide.json"
  return json.encode(value)
end

---Checks a handler's result, so that nothing is sent of one that is wrong.
---@param response string|tide.ResponseOptions?
---@param is_head boolean?
---@return string head without its last lines, which are about the connection
---@return string|function body what is to be sent, or the iterator
---@return boolean? closes
function respond.prepare(response, is_head)
  if type(response) == "string" then
    local line, length = current_date_line(), #response
    text_heads[length] = text_heads[length] or STATUS_LINES[200] .. PLAIN_TEXT .. line .. LENGTH_LINES[length]
    return text_heads[length], is_head and "" or response
  end
  if response == nil then response = { status = 204 } end
  local problem = problem_of(response)
  if problem then error(core.error("EINVAL", "bad response from a handler (" .. problem .. ")")) end
  local status, body, content_type = response.status or 200, response.body, response.body and PLAIN_TEXT or ""
  if response.json ~= nil then body, content_type = encode(response.json), "content-type: application/json\r\n" end
  local lines, closes, stated_length = content_type .. current_date_line(), false, nil
  if response.headers then lines, closes, stated_length = header_lines(response.headers, content_type) end
  if status == 204 or status == 304 then return STATUS_LINES[status] .. lines, "", closes end
  if body and type(body) ~= "string" then return STATUS_LINES[status] .. lines, body, closes end
  local length = body and #body or is_head and stated_length or 0
  return STATUS_LINES[status] .. lines .. LENGTH_LINES[length], not is_head and body or "", closes
end

---A response that says no more than its status does.
---@param status integer
---@return tide.ResponseOptions
function respond.plain(status)
  return { status = status, body = REASONS[status] .. "\n" }
end

return respond
