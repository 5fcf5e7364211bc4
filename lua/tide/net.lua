---TCP, Unix sockets, TLS and UDP. See docs/net.md.
require "tide"

---@class tide.net
local net = {
  connect = require "tide.net.connect",
  listen = require("tide.net.server").listen,
  udp = require "tide.net.udp",
}

return net
