-- A chat server: each line that a client sends goes to all the others.
-- Usage: lua5.4 examples/chat.lua [port]     With no port, two clients of its own show how it works.
local tide, net = require "tide", require "tide.net"

local PATIENCE_MS = 5000
local room, guests = tide.emitter():set_max_listeners(0), 0

-- Each client has its own task and queue, so one that stops reading holds up nobody, and is dropped.
local function relay(socket, name)
  for _, sender, line in room:stream("line") do
    if sender ~= name then tide.timeout(PATIENCE_MS, socket.write, socket, sender, ": ", line, "\n") end
  end
end

local server = net.listen({ port = tonumber(arg[1]), max_line = 4096 }, function(socket)
  guests = guests + 1
  local name = "guest " .. guests
  local relaying = tide.spawn(relay, socket, name)
  socket:write("welcome, ", name, "\n")
  for line in socket:lines() do
    room:emit("line", name, line)
  end
  relaying:cancel()
end)
server:on("error", function(err) io.stderr:write("dropped a client: ", tostring(err), "\n") end)

local host, port = server:address()
tide.run(function()
  if arg[1] then
    io.write("listening on ", host, ":", port, "\n"):flush()
    return
  end
  local _ <close> = server
  local first <close> = net.connect { host = host, port = port }
  print("first  < " .. first:read())
  local second <close> = net.connect { host = host, port = port }
  print("second < " .. second:read())
  first:write("hello\n")
  print("second < " .. second:read())
  second:write("hello to you\n")
  print("first  < " .. first:read())
end)
