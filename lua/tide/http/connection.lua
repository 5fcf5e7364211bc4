---Serves the requests of one connection, one after another.
local tide = require "tide"
local core = require "tide.core"
local query = require "tide.http.query"
local respond = require "tide.http.respond"
local report = require("tide.net.server").report

local llhttp = require "tide.internal.part"("llhttp", "the HTTP server", "libllhttp-dev or node-llhttp")

local scope, unfinished_scope, prepare = tide.scope, core.unfinished_scope, respond.prepare

local CONTINUE = 100
-- A write of more than this may have to wait for the client, and so gets a deadline of its own.
local PIECE_SIZE = 256 * 1024
-- Closing on unread input resets the connection, which can destroy the answer before the client has read it.
local LINGER_MS = 1000

---@class tide.ServerRequest
---@field method string
---@field path string as it was sent, with its escapes
---@field query table<string, string|string[]>
---@field headers table<string, string>
---@field body string
---@field params table<string, string>? from a router
local Request = { __name = "tide.server_request" }
Request.__index = Request

-- The errors that stand for a bad request rather than for a fault of the handler.
local bad_requests = setmetatable({}, { __mode = "k" })

---@return any
function Request:json()
  local ok, value = pcall(require("tide.json").decode, self.body)
  if ok then return value end
  if type(value) == "table" then bad_requests[value], value.status = true, 400 end
  error(value, 0)
end

---@class tide.HttpConnection
---@field site tide.HttpSite
---@field socket tide.Socket
---@field parser tide.HttpParser
---@field input string? what was read last
---@field from integer? where its unused bytes begin
---@field keeps_alive boolean
---@field takes_chunks boolean
---@field is_idle boolean whether it is waiting for a request
---@field has_responded boolean whether any of the current response has been written
---@field is_broken boolean?
local Connection = {}
Connection.__index = Connection

---@return tide.ServerRequest|integer|nil request or the status that refuses it; nil at the end
function Connection:read_request()
  local socket, parser, from = self.socket, self.parser, self.from
  while true do
    if not from then
      self.input, from = socket:read_some(), 1
      if not self.input then return nil end
    end
    local request, query_text
    from, request, query_text, self.keeps_alive, self.takes_chunks = parser:feed(self.input, from)
    if request == CONTINUE then
      socket:write("HTTP/1.1 100 Continue\r\n\r\n")
    elseif type(request) == "table" then
      self.from = from
      if self.takes_chunks and not request.headers.host then return 400 end
      if request.path:byte() ~= 47 then request.path = request.path:match("^%a+://[^/]*(/.*)") or request.path end
      request.query = query_text and query.decode(query_text) or {}
      return setmetatable(request, Request)
    elseif request then
      return request
    end
  end
end

---A client that has gone, or has stopped reading, is no error of the server's.
---@param ... string|integer
function Connection:write(...)
  local socket, site = self.socket, self.site
  self.has_responded = true
  if not self.is_broken then self.is_broken = not tide.try(site.within, site.timeout, socket.write, socket, ...) end
end

---@param head string
---@param body string
---@param tail string
function Connection:write_in_pieces(head, body, tail)
  if #body <= PIECE_SIZE then return self:write(head, body, tail) end
  for start = 1, #body, PIECE_SIZE do
    if self.is_broken then return end
    self:write(start == 1 and head or "", body:sub(start, start + PIECE_SIZE - 1))
  end
  self:write(tail)
end

---@param closes boolean?
---@return string lines that end the head
function Connection:end_of_head(closes)
  if closes or self.site.is_closing then self.keeps_alive = false end
  if not self.keeps_alive then return "connection: close\r\n\r\n" end
  return self.takes_chunks and "\r\n" or "connection: keep-alive\r\n\r\n"
end

---@param head string
---@param body string?
---@param closes boolean?
---@param is_head boolean?
function Connection:send_whole(head, body, closes, is_head)
  head = head .. (body and "content-length: " .. #body .. "\r\n" or "") .. self:end_of_head(closes)
  self:write_in_pieces(head, not is_head and body or "", "")
end

---If the iterator fails, the connection ends without the last chunk, so the client can tell.
---@param head string
---@param next_piece fun(): any
---@param closes boolean?
---@param is_head boolean
function Connection:send_stream(head, next_piece, closes, is_head)
  local in_chunks = self.takes_chunks
  self:write(head, in_chunks and "transfer-encoding: chunked\r\n" or "", self:end_of_head(closes or not in_chunks))
  if is_head then return end
  while not self.is_broken do
    local piece = next_piece()
    if piece == nil then return self:write(in_chunks and "0\r\n\r\n" or "") end
    if type(piece) ~= "string" then error(core.error("EINVAL", "a body's iterator gave a " .. type(piece))) end
    if piece ~= "" then
      self:write_in_pieces(in_chunks and ("%x\r\n"):format(#piece) or "", piece, in_chunks and "\r\n" or "")
    end
  end
  -- The tasks that feed the iterator would wait for it for ever.
  error(core.error("ECANCELED", "the client has gone"))
end

---The body of a request's scope. What still runs when the response is ready passes to the server.
---@param request tide.ServerRequest
---@return string? head if the response is still to be sent
---@return string? body
---@return boolean? closes
function Connection:run_handler(request)
  local head, body, closes = prepare(self.site.handler(request))
  if body and type(body) ~= "string" then
    self:send_stream(head, body, closes, request.method == "HEAD")
    head = nil
  end
  local unfinished = unfinished_scope()
  if unfinished then self.site:take_over(unfinished) end
  return head, body --[[@as string?]], closes
end

---@param request tide.ServerRequest
function Connection:answer(request)
  self.has_responded = false
  local ok, head, body, closes = pcall(scope, self.run_handler, self, request)
  if not ok then
    local err = head
    if not bad_requests[err or false] then report(self.site.server, err) end
    self.is_broken = self.is_broken or self.has_responded
    head, body = prepare(bad_requests[err or false] and { status = 400, body = err.message .. "\n" } or respond.plain(500))
  end
  if head then self:send_whole(head, body --[[@as string?]], closes, request.method == "HEAD") end
end

---@param socket tide.Socket
local function discard_input(socket)
  socket:shutdown()
  repeat until not socket:read_some()
end

---@param status integer
function Connection:refuse(status)
  local head, body = prepare(respond.plain(status))
  self:send_whole(head, body --[[@as string]], true)
  self.is_idle = true
  tide.try(core.real_timeout, LINGER_MS, discard_input, self.socket)
end

function Connection:serve()
  local site = self.site
  repeat
    self.is_idle = true
    local ok, request = tide.try(site.within, site.timeout, self.read_request, self)
    self.is_idle = false
    if not ok then request = type(request) == "table" and request.code == "ETIMEDOUT" and self.parser:has_begun() and 408 or nil end
    if not request then return end
    if math.type(request) then return self:refuse(request) end
    self:answer(request)
  until self.is_broken or not self.keeps_alive or site.is_closing
end

---Ends a connection that has no request under way.
function Connection:close_if_idle()
  if self.is_idle and not self.parser:has_begun() then tide.queue_microtask(pcall, self.socket.close, self.socket) end
end

---@param site tide.HttpSite
---@param socket tide.Socket
return function(site, socket)
  local parser <close> = llhttp().parser(site.max_body)
  local connection = setmetatable({ site = site, socket = socket, parser = parser }, Connection)
  local _ <close> = site:track(connection)
  connection:serve()
  tide.try(site.within, site.timeout, socket.close, socket)
end
