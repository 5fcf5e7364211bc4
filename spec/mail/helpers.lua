-- What the specs of mail share.
local mail = require "tide.mail"
local net = require "tide.net"

local helpers = {}

-- A good message with these fields. `false` leaves one out.
function helpers.letter(fields)
  local letter = { from = "ann@tide.test", to = "bob@tide.test", subject = "Hello", text = "Hello, Bob\n" }
  for name, value in pairs(fields or {}) do
    letter[name] = value or nil
  end
  return letter
end

function helpers.send_once(url, options, fields)
  local transport <close> = mail.transport(url, options)
  return (transport:send(helpers.letter(fields)))
end

local function read_message(socket)
  local lines = {}
  for line in socket:lines() do
    if line == "." then return table.concat(lines, "\n") end
    lines[#lines + 1] = line
  end
end

local function converse(server, replies, socket)
  local function answer(step, usual, line)
    local reply = replies[step]
    if type(reply) == "function" then reply = reply(socket, line) end
    if reply == nil then reply = usual end
    if reply and reply ~= "" then socket:write(reply, "\r\n") end
    return reply
  end
  if not answer("greeting", "220 ready") then return end
  for line in socket:lines() do
    local verb = line:match("^%u*")
    table.insert(server.commands, line)
    local reply = answer(verb, verb == "DATA" and "354 go on" or verb ~= "QUIT" and "250 ok", line)
    if not reply then return end
    if verb == "DATA" and reply:find("354") then
      local message = read_message(socket)
      table.insert(server.messages, message)
      if not (message and answer("dot", "250 taken")) then return end
    end
  end
end

-- A server that misbehaves as told. `replies` has, by a command's verb, "greeting" or "dot": a reply, "" for silence,
-- `false` to hang up, or a function of the socket and the line that gives one of these, or nil for the usual reply.
-- The server has `url`, the lists `commands`, `messages` and `sockets`, and the count `open`.
function helpers.scripted(replies)
  local server = { commands = {}, messages = {}, sockets = {}, open = 0 }
  local listener = net.listen(function(socket)
    table.insert(server.sockets, socket)
    server.open = server.open + 1
    local ok, err = pcall(converse, server, replies or {}, socket)
    server.open = server.open - 1
    if not ok and err.code ~= "ECONNRESET" and err.code ~= "EPIPE" and err.code ~= "EBADF" then error(err, 0) end
  end)
  server.url = ("smtp://%s:%d"):format(listener:address())
  return setmetatable(server, { __close = function() listener:close() end })
end

-- For `scripted`: these replies in turn, and then the usual one.
function helpers.in_turn(...)
  local replies, count = { ... }, 0
  return function()
    count = count + 1
    return replies[count]
  end
end

return helpers
