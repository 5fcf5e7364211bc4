-- The kinds of wait on a DNS server. spec/core/waiting_spec.lua describes the format.
local assert = require "luassert"
local dns = require "tide.dns"
local dnsmasq = require "spec.support.dnsmasq"

local function asking(method, question, answer)
  return function()
    local resolver = dns.resolver { servers = { dnsmasq.address() } }
    return {
      takes_callback = true,
      call = function(...) return resolver[method](resolver, question, ...) end,
      check = function(...) assert.same({ { answer } }, { ... }) end,
    }
  end
end

return {
  ["resolver:resolve"] = asking("resolve", "host.tide.test", "192.0.2.1"),
  ["resolver:reverse"] = asking("reverse", "192.0.2.1", "host.tide.test"),
}
