---Writes what a handler returned as an HTTP/1.1 response.
local core = require "tide.core"
local check = require "tide.internal.check"
local headers = require "tide.http.headers"

local respond = {}

---@class tide.ResponseOptions
---@field status integer?
---@field headers tide.Headers?
---@field body string|fun(): string?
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
local DAYS = { "Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat" }
local MONTHS = { "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec" }
-- The server frames the body itself, so a handler cannot get that wrong.
local FRAMING = { ["content-length"] = true, ["transfer-encoding"] = true, connection = true }
-- Text from a user must not be taken for a page.
local PLAIN_TEXT = "content-type: text/plain; charset=utf-8\r\n"

local RULES = {
  status = check.rule("status from 200 to 599", function(value)
    return math.type(value) == "integer" and value >= 200 and value <= 599
  end),
  headers = headers.rule,
  body = function(value) return type(value) ~= "string" and not check.is_callable(value) and "string or iterator expected" or nil end,
  json = function() end,
}

local time, second, date_line = os.time, nil, nil

---The names are spelled out here, since `os.date` would give those of the locale.
---@return string
local function current_date_line()
  if time() ~= second then
    second = time()
    local now = os.date("!*t", second) --[[@as osdate]]
    date_line = ("date: %s, %02d %s %d %02d:%02d:%02d GMT\r\n"):format(
      DAYS[now.wday], now.day, MONTHS[now.month], now.year, now.hour, now.min, now.sec)
  end
  return date_line --[[@as string]]
end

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
local function header_lines(given, content_type)
  local lines, closes, date = {}, false, current_date_line()
  for name, value in pairs(given) do
    local key = name:lower()
    if key == "content-type" then content_type = "" end
    if key == "date" then date = "" end
    closes = closes or key == "connection" and tostring(value):lower() == "close"
    for _, member in ipairs(FRAMING[key] and {} or type(value) == "table" and value or { value or nil }) do
      lines[#lines + 1] = name .. ": " .. member .. "\r\n"
    end
  end
  return table.concat(lines) .. content_type .. date, closes
end

---@param response any
local function check_response(response)
  local problem = type(response) ~= "table" and "a string or a table expected, got " .. type(response) or nil
  for key, value in pairs(problem and {} or response) do
    local wrong = not RULES[key] and "unknown field" or RULES[key](value)
    if wrong then problem = ("'%s': %s"):format(tostring(key), wrong) end
  end
  if not problem and response.body and response.json ~= nil then problem = "it has both 'body' and 'json'" end
  if problem then error(core.error("EINVAL", "bad response from a handler (" .. problem .. ")")) end
end

---Checks a handler's result, so that nothing is sent of one that is wrong.
---@param response string|tide.ResponseOptions?
---@return string head up to the headers that frame the body
---@return string|function|nil body nil if the status has none
---@return boolean? closes
function respond.prepare(response)
  if type(response) == "string" then return STATUS_LINES[200] .. PLAIN_TEXT .. current_date_line(), response end
  if response == nil then response = { status = 204 } end
  check_response(response)
  local status, body, content_type = response.status or 200, response.body, response.body and PLAIN_TEXT or ""
  if response.json ~= nil then
    body, content_type = require("tide.json").encode(response.json), "content-type: application/json\r\n"
  end
  local lines, closes = content_type .. current_date_line(), false
  if response.headers then lines, closes = header_lines(response.headers, content_type) end
  return STATUS_LINES[status] .. lines, status ~= 204 and status ~= 304 and (body or "") or nil, closes
end

---A response that says no more than its status does.
---@param status integer
---@return tide.ResponseOptions
function respond.plain(status)
  return { status = status, body = REASONS[status] .. "\n" }
end

return respond
