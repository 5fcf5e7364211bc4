-- What the specs of sockets share. Everything is on loopback.
local assert = require "luassert"
local loop = require "spec.support.loop"
local net = require "tide.net"
local script = require "spec.support.script"
local tide = require "tide"

local sockets = {}

-- More than the kernel's buffers and tide's hold together.
sockets.FLOOD = ("x"):rep(16 << 20)

sockets.has_ipv6 = pcall(function() net.udp({ host = "::1" }):close() end)

-- The options that connect to a server.
function sockets.place_of(server, options)
  local host, port = server:address()
  options = options or {}
  options.host, options.port, options.path = port and host, port, not port and host or nil
  return options
end

function sockets.connect(server, options)
  return net.connect(sockets.place_of(server, options))
end

function sockets.echo(socket)
  for data in socket.read_some, socket do
    socket:write(data)
  end
end

-- Both ends of a connection, with no task to keep the loop alive, and a guard that closes them.
function sockets.pair(listen_options, connect_options)
  local accepted, resolve = loop.deferred()
  local core = require "tide.core"
  local options = listen_options or {}
  local acceptor = core.net.listen(options.path or "127.0.0.1", not options.path and 0 or nil, false, resolve)
  local near = sockets.connect(acceptor, connect_options)
  local far = accepted:await()
  acceptor:close()
  return near, far, loop.guard(function()
    loop.in_cancelled_task(function()
      pcall(near.close, near)
      pcall(far.close, far)
    end)
  end)
end

-- Waits until `is_so()`, for as long as the test may.
function sockets.wait_until(is_so)
  while not is_so() do
    tide.sleep(2)
  end
end

sockets.PRELUDE = 'local tide, net, disk = require "tide", require "tide.net", require "spec.io.disk"; '
  .. 'io.stdout:setvbuf("line"); '

function sockets.start(source, options)
  return script.start(sockets.PRELUDE .. source, options)
end

-- Runs a script that has to succeed. Gives its output, with one space between words, and its stderr.
function sockets.run(source, options)
  local result = sockets.start(source, options):finish()
  assert.equal(0, result.code, result.stderr)
  return (result.stdout:gsub("%s+", " "):gsub(" $", "")), result.stderr
end

-- A stopped server whose backlog is full, so that a connect gets no answer. Gives the child and the port.
function sockets.stalled_server(options)
  local child = sockets.start(([[
    local server = net.listen(%s, function(socket) socket:write("served") end)
    local host, port = server:address()
    local _ = net.connect(port and { host = host, port = port } or { path = host }):read("a")
    print(host, port)
    tide.run()
  ]]):format(options), { preload = "small_backlog", timeout = 120 })
  local host, port = child:read_line():match("(%S+)%s+(%S+)")
  child:kill("STOP")
  local place = { host = tonumber(port) and host, port = tonumber(port), path = not tonumber(port) and host or nil }
  place.timeout = 100
  repeat
    local ok, result = pcall(net.connect, place)
    assert(ok or result.code == "ETIMEDOUT", result)
  until not ok or result:close()
  return child, place.port
end

return sockets
