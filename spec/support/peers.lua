-- HTTP servers on bare sockets, which say exactly what a spec tells them to.
local loop = require "spec.support.loop"
local net = require "tide.net"
local tide = require "tide"

local peers = {}

-- Gives { method, target, headers, head, body }, or nil at the end of the connection.
local function read_request(socket)
  local line = socket:read("l")
  if not line then return nil end
  local request = { headers = {}, head = line .. "\n" }
  request.method, request.target = line:match("^(%S+) (%S+)")
  for header in socket:lines() do
    if header == "" then break end
    local name, value = header:match("^([^:]+):%s*(.*)")
    request.headers[name:lower()], request.head = value, request.head .. header .. "\n"
  end
  local length = tonumber(request.headers["content-length"]) or 0
  request.body = length > 0 and socket:read(length) or ""
  return request
end

-- A whole response. Each further argument is a line of its head.
function peers.reply(status, body, ...)
  local lines = { ("HTTP/1.1 %d X"):format(status), "content-length: " .. #(body or ""), ... }
  return table.concat(lines, "\r\n") .. "\r\n\r\n" .. (body or "")
end

function peers.redirect(status, location)
  return peers.reply(status, "moved", "location: " .. location)
end

-- `answer(request, socket, n)` returns the bytes of a response, or nothing to hang up. It may be those bytes itself.
-- The server has `url`, `requests`, `last`, and the counts `opened` and `ended`. Closing it drops its connections.
function peers.serve(answer, tls)
  local server, tasks = nil, {}
  local self = loop.guard(function()
    server:close()
    for _, task in ipairs(tasks) do
      task:cancel()
    end
  end)
  local function converse(socket)
    for request in read_request, socket do
      table.insert(self.requests, request)
      self.last = request
      local bytes = type(answer) == "function" and answer(request, socket, #self.requests)
      if type(answer) == "function" and not bytes then return end
      socket:write(bytes or answer or peers.reply(200, "ok"))
    end
  end
  server = net.listen({ tls = tls }, function(socket)
    self.opened = self.opened + 1
    local task = tide.spawn(converse, socket)
    tasks[#tasks + 1] = task
    local ok, err = pcall(task.await, task)
    self.ended = self.ended + 1
    if not ok and type(err) ~= "table" then error(err, 0) end
  end)
  if tls then server:on("error", function() end) end -- clients refuse handshakes on purpose
  self.requests, self.opened, self.ended, self.port = {}, 0, 0, select(2, server:address())
  self.url = (tls and "https" or "http") .. "://127.0.0.1:" .. self.port
  return self
end

-- An answer that never comes, though the client's leaving is noticed.
function peers.silent(_, socket)
  socket:read("a")
end

-- Gives each request the next of these answers; false hangs up.
function peers.in_turn(...)
  local answers = { ... }
  return function(_, _, n) return answers[n] end
end

-- The URL of a port that nothing listens on.
function peers.closed_url()
  local server <close> = peers.serve()
  return server.url
end

-- A proxy that tunnels CONNECT to loopback, and answers other requests itself.
function peers.proxy()
  local function relay(from, to)
    for bytes in from.read_some, from do
      to:write(bytes)
    end
    to:shutdown()
  end
  return peers.serve(function(request, socket)
    if request.method ~= "CONNECT" then return peers.reply(200, "proxied") end
    local far <close> = net.connect { host = "127.0.0.1", port = tonumber(request.target:match("%d+$")) }
    socket:write("HTTP/1.1 200 OK\r\nx-proxy: yes\r\n\r\n")
    tide.scope(function()
      tide.spawn(relay, socket, far)
      relay(far, socket)
    end)
  end)
end

return peers
