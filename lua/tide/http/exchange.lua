---One request, from its first byte to the response at the end of its redirects.
local tide = require "tide"
local core = require "tide.core"
local curl = require "tide.http.curl"
local output = require "tide.http.output"
local requests = require "tide.http.request"
local transfers = require "tide.http.transfer"
local url = require "tide.http.url"

local DEFAULT_TIMEOUT_MS, DEFAULT_REDIRECTS = 30000, 10
local REDIRECTS = { [301] = true, [302] = true, [303] = true, [307] = true, [308] = true }
-- Failures of the network, which may pass.
local PASSING = {
  ECONNREFUSED = true, ECONNRESET = true, ETIMEDOUT = true, ENOTFOUND = true, ENETUNREACH = true,
  EHOSTUNREACH = true, EADDRNOTAVAIL = true, EMFILE = true, ENFILE = true,
}

---@class tide.Response
---@field status integer
---@field headers table<string, string|string[]>
---@field body string
---@field url string
local Response = { __name = "tide.response" }
Response.__index = Response

---@return any
function Response:json()
  local value = require("tide.json").decode(self.body)
  return value
end

---@class tide.Exchange: tide.HttpRequest
---@field transfer tide.Transfer? the current one
---@field has_taken_effect boolean? whether a request that is not idempotent has, and was answered with 303
---@field target string? the URL as libcurl gets it
---@field via string? the proxy; "" for none, and nil for the environment's
---@field route string? where to connect, if not to the target's host
---@field lines string[]? the headers
---@field write fun(piece: string)?
---@field has_written boolean? whether the caller's function has had a piece
---@field output_error any

local exchange = {}

---@param request tide.Exchange
---@param piece string
local function write(request, piece)
  if piece == "" then return end
  if request.write ~= request.output then return request.write(piece) end
  request.has_written = true
  local ok, err = pcall(request.write, piece)
  if ok then return end
  request.output_error = err
  error(err, 0)
end

---Only a successful response's body goes to the output.
---@param request tide.Exchange
---@param transfer tide.Transfer
---@return integer status
---@return table headers
---@return string body
local function receive_in_pieces(request, transfer)
  local kept = {}
  while true do
    local is_done, piece, status, headers = transfer:next()
    if status < 300 then write(request, piece) else kept[#kept + 1] = piece end
    if is_done then return status, headers, table.concat(kept) end
  end
end

---@param request tide.Exchange
---@return tide.Response
local function send(request)
  local transfer <close> = transfers.new(request)
  request.transfer = transfer
  local status, headers, body, _
  if request.write then
    status, headers, body = receive_in_pieces(request, transfer)
  else
    _, body, status, headers = transfer:next()
  end
  return setmetatable({ status = status, headers = headers, body = body, url = request.url }, Response)
end

---@param code string
---@param text string
---@param response tide.Response
local function refuse_redirect(code, text, response)
  error(core.error(code, text, { status = response.status, response = response }))
end

---A body that goes along keeps its type.
---@param request tide.Exchange
local function leave_origin(request)
  local content_type = request.body and request.headers["content-type"]
  requests.leave_origin(request)
  request.headers["content-type"] = content_type
end

---@param request tide.Exchange
local function turn_into_get(request)
  request.has_taken_effect = request.has_taken_effect or not request.idempotent
  request.method, request.body, request.idempotent = "GET", nil, true
  for name in pairs(request.headers or {}) do
    if name:find("^content%-") then request.headers[name] = nil end
  end
end

---@param request tide.Exchange
---@param response tide.Response
local function follow(request, response)
  local status, method = response.status, request.method
  if status <= 302 and (method == "POST" or method == "PATCH") then
    refuse_redirect("EREDIRECT", ("a %d would turn the %s into a GET"):format(status, method), response)
  end
  local ok, target = pcall(url.resolve, request.url, response.headers.location)
  if not (ok and target:lower():find("^https?://")) then
    refuse_redirect("EREDIRECT", "a redirect leads to something other than an http or https URL", response)
  end
  if status == 303 and method ~= "HEAD" then turn_into_get(request) end
  if url.parse(target).origin ~= url.parse(request.url).origin then leave_origin(request) end
  request.url = url.escape(target)
end

---@param request tide.Exchange
---@return tide.Response
local function send_and_follow(request)
  local limit = request.redirects or DEFAULT_REDIRECTS
  local followed = 0
  while true do
    local response = send(request)
    if limit == 0 or not (REDIRECTS[response.status] and response.headers.location) then return response end
    if followed >= limit then refuse_redirect("EREDIRECT", ("more than %d redirects"):format(limit), response) end
    follow(request, response)
    followed = followed + 1
  end
end

---@param request tide.Exchange
---@return tide.Response
local function perform(request)
  if request.multipart then requests.add_multipart(request) end
  if type(request.output) ~= "string" then
    request.write = request.output --[[@as function?]]
    return send_and_follow(request)
  end
  return output.to_file(request.output --[[@as string]], function(write_piece)
    request.write = write_piece
    return send_and_follow(request)
  end)
end

---@param value any seconds, or a date
---@return number? ms
local function retry_after(value)
  if type(value) ~= "string" then return nil end
  local seconds = value:find("^%d+%.?%d*$") and tonumber(value)
  if seconds then return seconds * 1000.0 end
  local time = curl().parse_date(value)
  return time and math.max(time - tide.time(), 0)
end

---@param response tide.Response
---@return tide.Error
local function status_error(response)
  local status = response.status
  local may_pass = status == 408 or status == 425 or status == 429 or status >= 500 and status ~= 501 and status ~= 505
  return core.error("EHTTP", "status " .. status, {
    status = status, response = response, retryable = may_pass,
    retry_after = retry_after(response.headers["retry-after"]),
  })
end

---@param err any
---@return boolean
function exchange.is_own_error(err)
  local metatable = getmetatable(err)
  return type(metatable) == "table" and metatable.__name == "tide.error"
end

---Says whether the request left, and whether it can be repeated without anything happening twice.
---@param err any
---@param request tide.Exchange
local function explain(err, request)
  if not exchange.is_own_error(err) or err.code == "EINTR" or err.code == "EUNHANDLED" then return end
  if rawequal(err, request.output_error) and err.code ~= "ECANCELED" then return end
  local has_left = request.transfer ~= nil and request.transfer:has_left()
  local ok, place = pcall(url.parse, request.url)
  err.sent, err.url, err.host = has_left or request.has_taken_effect == true, request.url, ok and place.host or nil
  if ok then err.message = ("%s, %s %s"):format(err.message, request.method, place.origin) end
  if err.retryable == nil then err.retryable = PASSING[err.code] == true and (request.idempotent or not has_left) end
  if request.has_taken_effect or request.has_written then err.retryable = false end
end

---Waits for a place in the queue.
---@param request tide.Exchange
---@param place tide.Place
function exchange.wait_for_turn(request, place)
  local ok, err = pcall(place.wait, place)
  if ok then return end
  explain(err, request)
  error(err, 0)
end

---Waits.
---@param request tide.Exchange
---@return tide.Response
function exchange.run(request)
  local within = request.timeout and tide.timeout or core.real_timeout
  local ok, result = pcall(within, request.timeout or DEFAULT_TIMEOUT_MS, perform, request)
  if ok and (result.status < 400 or request.check == false) then return result end
  if ok then result = status_error(result) end
  explain(result, request)
  error(result, 0)
end

return exchange
