-- A real DNS server on loopback. It knows the records below and has no upstream, so it refuses other domains.
local ports = require "spec.support.ports"
local script = require "spec.support.script"

local dnsmasq = {}

local function hex(bytes)
  return (bytes:gsub(".", function(byte) return ("%02x"):format(byte:byte()) end))
end

local function encode_name(name)
  return name:gsub("([^.]+)%.?", function(label) return ("s1"):pack(label) end) .. "\0"
end

-- For the types that dnsmasq has no option for.
local function raw(name, number, data)
  return ("--dns-rr=%s,%d,%s"):format(name, number, hex(data))
end

-- The pieces of the TXT record of long.tide.test, which do not fit in a datagram.
dnsmasq.LONG_TEXT = {}
for i = 1, 20 do
  dnsmasq.LONG_TEXT[i] = string.char(96 + i):rep(250)
end

local SOA = encode_name("ns1.tide.test") .. encode_name("admin.tide.test")
  .. (">I4I4I4I4I4"):pack(4000000000, 7200, 900, 1209600, 60)

local RECORDS = {
  "--local=/tide.test/2.0.192.in-addr.arpa/8.b.d.0.1.0.0.2.ip6.arpa/",
  "--host-record=host.tide.test,192.0.2.1,2001:db8::1",
  "--host-record=pair.tide.test,192.0.2.2",
  "--host-record=pair.tide.test,192.0.2.3",
  "--address=/any.tide.test/192.0.2.4",
  "--cname=alias.tide.test,host.tide.test",
  "--cname=bare-alias.tide.test,text.tide.test",
  "--mx-host=tide.test,mail1.tide.test,10",
  "--mx-host=tide.test,mail2.tide.test,20",
  "--txt-record=text.tide.test,one,two",
  "--txt-record=text.tide.test,three",
  "--txt-record=long.tide.test," .. table.concat(dnsmasq.LONG_TEXT, ","),
  "--srv-host=_chat._tcp.tide.test,host.tide.test,5222,1,50",
  "--ptr-record=9.2.0.192.in-addr.arpa,first.tide.test",
  "--ptr-record=9.2.0.192.in-addr.arpa,second.tide.test",
  raw("tide.test", 2, encode_name("ns1.tide.test")),
  raw("tide.test", 2, encode_name("ns2.tide.test")),
  raw("tide.test", 6, SOA),
  raw("tide.test", 257, "\128\5issueca.tide.test"),
  raw("bytes.tide.test", 16, "\3a\0\255"),
}

---The command that serves on this port and stays in the foreground.
function dnsmasq.argv(port)
  local has_path = os.execute("command -v dnsmasq >/dev/null")
  return {
    has_path and "dnsmasq" or "/usr/sbin/dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--no-resolv",
    "--no-hosts", "--pid-file=", "--user=", "--group=", "--log-facility=-", "--bind-interfaces",
    "--listen-address=127.0.0.1", "--port=" .. port, table.unpack(RECORDS),
  }
end

local Server = {}

function Server:__close()
  if io.type(self.pipe) ~= "file" then return end
  os.execute(("kill %s 2>/dev/null"):format(self.pid))
  self.pipe:close()
end
Server.__gc = Server.__close

---Starts a server on this port, or gives nil and what it said. It ends when it is closed or collected.
function dnsmasq.start(port)
  local words = dnsmasq.argv(port)
  for i, word in ipairs(words) do
    words[i] = script.quote(word)
  end
  -- It also ends if this process is killed.
  local launch = "echo $$; exec setpriv --pdeathsig TERM timeout 3600 %s 2>&1 </dev/null"
  local pipe = assert(io.popen(launch:format(table.concat(words, " "))))
  local server = setmetatable({ pipe = pipe, pid = pipe:read("l"), address = "127.0.0.1:" .. port }, Server)
  local said = ""
  for line in pipe:lines() do
    if line:find("started, version") then return server end
    said = said .. line
  end
  pipe:close()
  return nil, said
end

---The address of a server that all specs share. busted reloads this module, so it is kept in the registry.
function dnsmasq.address()
  local registry, problem = debug.getregistry(), nil
  for _ = 1, 5 do -- the port may be in use for TCP
    if registry["spec.dnsmasq"] then break end
    registry["spec.dnsmasq"], problem = dnsmasq.start(ports.free())
  end
  return assert(registry["spec.dnsmasq"], problem).address
end

return dnsmasq
