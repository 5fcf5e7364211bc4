local script = require "spec.support.script"

local ports = {}

-- Gives `count` ports that were free just now, for TCP and for UDP. Closed connections keep theirs for a minute, so
-- after a spec that made thousands, a port that is merely free for UDP is often taken for TCP.
function ports.free(count)
  local result = script.run([[
    local net, servers, found = require "tide.net", {}, 0
    while found < tonumber(arg[1]) do
      table.insert(servers, net.listen(print):unref())
      local _, port = servers[#servers]:address()
      if pcall(net.udp, { port = port }) then
        print(port)
        found = found + 1
      end
    end
  ]], { args = { tostring(count or 1) } })
  assert(result.code == 0, result.stderr)
  local list = {}
  for port in result.stdout:gmatch("%d+") do
    list[#list + 1] = tonumber(port)
  end
  return table.unpack(list)
end

return ports
