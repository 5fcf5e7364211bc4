-- Usage: sink.lua PORT_FILE
-- A mail server that takes everything, with as little work as it can. It answers a batch of commands in one write.
local tide, fs, net = require "tide", require "tide.fs", require "tide.net"

local REPLIES = { EHLO = "250-sink\r\n250 PIPELINING\r\n", DATA = "354 go on\r\n", QUIT = "221 bye\r\n" }

local function skip_message(socket)
  local tail = ""
  repeat
    tail = (tail .. assert(socket:read_some()):sub(-5)):sub(-5)
  until tail == "\r\n.\r\n"
end

local function serve(socket)
  socket:write("220 sink\r\n")
  local unread = ""
  for data in socket.read_some, socket do
    local replies, last = "", nil
    unread = (unread .. data):gsub("(....)[^\n]*\n", function(verb)
      replies, last = replies .. (REPLIES[verb] or "250 ok\r\n"), verb
      return ""
    end)
    socket:write(replies)
    if last == "DATA" then
      skip_message(socket)
      socket:write("250 taken\r\n")
    end
  end
end

fs.write_file(arg[1], tostring(select(2, net.listen(serve):address())))
tide.run()
