-- The kinds of wait in `tide.net`. spec/core/waiting_spec.lua describes the format.
local assert = require "luassert"
local net = require "tide.net"
local script = require "spec.support.script"
local sockets = require "spec.support.sockets"
local tide = require "tide"

local kinds = {}

local function connecting(listen_options, host)
  return function()
    local server = net.listen(listen_options(), function() end):unref()
    local place = sockets.place_of(server)
    place.host = host or place.host
    return {
      is_ready = place.path ~= nil,
      call = function() return (net.connect(place)) end,
      check = function(socket)
        assert.equal(place.path or "127.0.0.1", (socket:peer()))
        socket:close()
      end,
      close = function() server:close() end,
    }
  end
end
kinds["net.connect to an address"] = connecting(function() return {} end)
kinds["net.connect to a name"] = connecting(function() return {} end, "localhost")
kinds["net.connect to a path"] = connecting(function() return { path = script.temp_dir() .. "/socket" } end)

local function on_a_pair(describe)
  return function()
    local near, far, guard = sockets.pair()
    local case = describe(near, far)
    function case.close()
      local _ <close> = guard
    end
    return case
  end
end

local reads = {
  read = function(socket) return socket.read end,
  read_some = function(socket) return socket.read_some end,
  lines = function(socket) return socket:lines("L") end,
}
for name, reader_of in pairs(reads) do
  kinds["socket:" .. name] = on_a_pair(function(near, far)
    local read = reader_of(near)
    far:write("one\n")
    return {
      consumes = true,
      call = function() return read(near, "L") end,
      check = function(...) assert.same({ "one\n" }, { ... }) end,
    }
  end)
end

kinds["socket:read of what is buffered"] = on_a_pair(function(near, far)
  far:write("one\ntwo\n")
  near:read()
  return {
    is_ready = true,
    consumes = true,
    call = function() return near:read() end,
    check = function(line) assert.equal("two", line) end,
  }
end)

local function finishing_at_once(call, expected)
  return on_a_pair(function(near, far)
    return {
      is_ready = true,
      call = function() return call(near) end,
      check = function(result)
        assert.equal(near, result)
        assert.equal(expected, far:read_some())
      end,
    }
  end)
end
kinds["socket:write of a little"] = finishing_at_once(function(socket) return socket:write("one") end, "one")
kinds["socket:shutdown"] = finishing_at_once(function(socket) return socket:shutdown() end, nil)

local function has_unsent_data()
  for _, activity in ipairs(tide.active()) do
    if activity.kind == "socket" then
      return true
    end
  end
end

kinds["socket:write of a lot"] = on_a_pair(function(near, far)
  local data = ("x"):rep(6 << 20)
  return {
    call = function()
      tide.set_immediate(function() return has_unsent_data() and pcall(far.read, far, #data) end)
      return near:write(data)
    end,
    check = function(result) assert.equal(near, result) end,
  }
end)

local function on_udp(describe)
  return function()
    local socket = net.udp { port = 0 }
    local case = describe(socket, socket:address())
    function case.close() socket:close() end
    return case
  end
end

kinds["udp:send"] = on_udp(function(socket, host, port)
  return {
    is_ready = true,
    call = function() socket:send("one", host, port) end,
    check = function() assert.equal("one", (socket:receive())) end,
  }
end)

kinds["udp:receive"] = on_udp(function(socket, host, port)
  return {
    consumes = true,
    call = function()
      tide.set_immediate(pcall, socket.send, socket, "one", host, port)
      return socket:receive()
    end,
    check = function(...) assert.same({ "one", host, port }, { ... }) end,
  }
end)

return kinds
