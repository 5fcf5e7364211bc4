local dnsmasq = require "spec.support.dnsmasq"

local function row(name, workload, count, peers)
  return { name = name, workload = workload, count = count, peers = peers }
end

return {
  contenders = {
    { name = "tide", runtime = "lua", program = "tide.lua" },
    { name = "node", runtime = "node", program = "peers.cjs" },
  },
  set_up = function(fixture)
    local port = require("spec.support.ports").free()
    fixture:serve(dnsmasq.argv(port), ("grep -q 'started, version' %s/server-1.log"):format(fixture.folder))
    return { "127.0.0.1:" .. port }
  end,
  rows = {
    row("20k DNS queries, 64 at a time", "tasks_64", 20000),
    row("20k DNS queries, 64 at a time, with callbacks", "callbacks_64", 20000),
    row("5k DNS queries, one at a time", "top_level", 5000),
    -- Node does not pace its queries, so its time would be that of its timeouts.
    row("20k DNS queries at once", "at_once", 20000, {}),
  },
}
