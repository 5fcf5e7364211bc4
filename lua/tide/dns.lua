---Names to addresses. See docs/dns.md.
require "tide"
local core = require "tide.core"

---@class tide.dns
local dns = {
  lookup = core.dns.lookup,
}

return dns
