-- The kinds of wait in `tide.dns`. spec/core/waiting_spec.lua describes the format.
local assert = require "luassert"
local dns = require "tide.dns"

local function looking_up(host, is_ready)
  return function()
    return {
      takes_callback = true,
      is_ready = is_ready,
      call = function(...) return dns.lookup(host, { family = 4 }, ...) end,
      check = function(...) assert.same({ "127.0.0.1", 4 }, { ... }) end,
    }
  end
end

return {
  ["dns.lookup of a name"] = looking_up("localhost"),
  ["dns.lookup of an address"] = looking_up("127.0.0.1", true),
}
