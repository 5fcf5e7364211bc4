local tide = require "tide"
local net = require "tide.net"

local SIDE_BY_SIDE = 10
local MESSAGE, PIECE = ("m"):rep(64), ("p"):rep(64 * 1024)

local function echo(socket)
  for bytes in socket.read_some, socket do
    socket:write(bytes)
  end
end

-- Starts a server, and gives a function that connects to it.
local function serve(handler, ca, cert, key)
  local host, port = net.listen({ tls = { cert = cert, key = key } }, handler):unref():address()
  return function() return net.connect({ host = host, port = port, tls = { ca = ca } }) end
end

local function round_trip(socket)
  return socket:write(MESSAGE):read(#MESSAGE) == MESSAGE and 1 or 0
end

-- Shares `count` among tasks, and adds up the work that they report.
local function side_by_side(count, fn)
  local tasks, work = {}, 0
  for i = 1, SIDE_BY_SIDE do
    tasks[i] = tide.spawn(fn, count // SIDE_BY_SIDE)
  end
  for _, done in ipairs(tide.all(tasks):await()) do
    work = work + done
  end
  return work
end

local function connecting(keeps_open)
  return function(count, ...)
    local connect, open = serve(echo, ...), {}
    local work = side_by_side(count, function(share)
      local done = 0
      for _ = 1, share do
        local socket = connect()
        done = done + round_trip(socket)
        if keeps_open then table.insert(open, socket) else socket:close() end
      end
      return done
    end)
    for _, socket in ipairs(open) do
      socket:close()
    end
    return work
  end
end

local workloads = { handshakes = connecting(false), idle = connecting(true) }

function workloads.echo(count, ...)
  local connect = serve(echo, ...)
  return side_by_side(count, function(share)
    local socket <close> = connect()
    local done = 0
    for _ = 1, share do
      done = done + round_trip(socket)
    end
    return done
  end)
end

function workloads.bulk(count, ...)
  local socket <close> = serve(function(peer)
    local total = 0
    for bytes in peer.read_some, peer do
      total = total + #bytes
    end
    peer:write(total)
  end, ...)()
  for _ = 1, count do
    socket:write(PIECE)
  end
  socket:shutdown()
  return tonumber(socket:read("a")) // #PIECE
end

tide.run(require "bench.harness.workload", workloads, tide.now)
