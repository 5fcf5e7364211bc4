-- What the TLS specs share.
local assert = require "luassert"
local certificates = require "spec.support.certificates"
local loop = require "spec.support.loop"
local script = require "spec.support.script"
local tide = require "tide"
local net = require "tide.net"

local tls = {}

function tls.echo(socket)
  for bytes in socket.read_some, socket do
    socket:write(bytes)
  end
end

-- A server with its `port`, and a promise of its first error as `failure`.
function tls.serve(settings, handler)
  local server = net.listen({ tls = settings }, handler or tls.echo)
  local failure, resolve = loop.deferred()
  server:on("error", resolve)
  server.port, server.failure = select(2, server:address()), failure
  return server
end

function tls.connect(server, settings, host)
  return net.connect({ host = host or "127.0.0.1", port = server.port, tls = settings })
end

function tls.trusting(more)
  local settings = { ca = certificates.ca }
  for key, value in pairs(more or {}) do
    settings[key] = value
  end
  return settings
end

function tls.assert_echoes(server, settings, host)
  local socket <close> = tls.connect(server, settings, host)
  assert.equal("ping", socket:write("ping\n"):read("l"))
end

function tls.assert_fails(code, text, fn, ...)
  local err = loop.raises(code, fn, ...)
  loop.assert_mentions(text, err.message)
  return err
end

function tls.content(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

function tls.save(text, path)
  path = path or script.temp_dir() .. "/file.pem"
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(text))
  return path
end

-- `openssl s_server`, with its `port`. It ends when its variable is closed.
function tls.s_server(pair, flags)
  local command = "echo $$; exec timeout 60 openssl s_server -accept 127.0.0.1:0 -cert %s -key %s %s 2>&1"
  local pipe = assert(io.popen(command:format(pair.cert, pair.key, flags or "-rev")))
  local pid = pipe:read("l")
  local port
  repeat
    port = assert(pipe:read("l"), "s_server did not start"):match("^ACCEPT .*:(%d+)")
  until port
  local server = loop.guard(function()
    os.execute("kill " .. pid)
    pipe:close()
  end)
  server.port = tonumber(port)
  return server
end

-- Runs `openssl s_client` with this input until the server hangs up, and gives all that it printed.
function tls.s_client(server, flags, input)
  local folder = script.temp_dir()
  tls.save(input or "", folder .. "/input")
  local command = "cd %s; timeout 20 openssl s_client -connect 127.0.0.1:%d %s <input >partial 2>&1; mv partial output"
  local _ <close> = assert(io.popen(command:format(folder, server.port, flags)))
  while true do
    local ok, output = pcall(tls.content, folder .. "/output")
    if ok then return output end
    tide.sleep(5)
  end
end

return tls
