-- The kinds of wait that TLS adds. spec/core/waiting_spec.lua describes the format.
local assert = require "luassert"
local certificates = require "spec.support.certificates"
local tls = require "spec.support.tls"

-- The server is another process, so that it keeps no task waiting in this one.
local function kind_of(prepare)
  return function()
    local server = tls.s_server(certificates.good)
    local case = prepare(server)
    function case.check(socket)
      local _ <close> = socket
      assert.equal("olleh", socket:write("hello\n"):read("l"))
    end
    function case.close()
      local _ <close> = server
      if case.socket then case.socket:close() end
    end
    return case
  end
end

return {
  ["net.connect with TLS"] = kind_of(function(server)
    return { call = function() return (tls.connect(server, tls.trusting())) end }
  end),
  ["socket:start_tls"] = kind_of(function(server)
    local socket = tls.connect(server)
    return { socket = socket, call = function() return (socket:start_tls(tls.trusting())) end }
  end),
}
