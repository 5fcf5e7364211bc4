-- A real Redis server on loopback, which syncs every write. Everything here blocks.
--
--   redis.start{password =, tls = {cert =, key =}, args = {...}}
--       a server of its own, with `url`, `port` and `dir`; it ends when it is closed or collected
--   server:stop([signal])     ends it, by SIGKILL unless another signal is named; its data stays
--   server:restart()          stops it if it runs, and starts it again on the same port and data
--   server:cli(...)           the output of redis-cli for a command
--   redis.shared()            one server for all specs, which none may stop
local ports = require "spec.support.ports"
local script = require "spec.support.script"

local redis = {}

local function command_of(words)
  local quoted = {}
  for index, word in ipairs(words) do
    quoted[index] = script.quote(word)
  end
  return table.concat(quoted, " ")
end

local function append(list, more)
  return table.move(more, 1, #more, #list + 1, list)
end

-- Debian's redis-server package starts a service. redis-tools has the same program, which goes by its own name.
local function link_program(dir)
  local path = dir .. "/redis-server"
  local link = 'program=$(command -v redis-server || command -v redis-check-rdb) && ln -s "$program" '
  assert(os.execute(link .. script.quote(path)), "Redis is not installed")
  return path
end

local Server = {}
Server.__index = Server

function Server:argv()
  local options, tls = self.options, self.options.tls
  local words = {
    self.program, "--bind", "127.0.0.1", "--port", tls and 0 or self.port, "--dir", self.dir, "--save", "",
    "--appendonly", "yes", "--appendfsync", "always",
  }
  if options.password then append(words, { "--requirepass", options.password }) end
  if tls then
    append(words, { "--tls-port", self.port, "--tls-auth-clients", "no" })
    append(words, { "--tls-cert-file", tls.cert, "--tls-key-file", tls.key })
  end
  return append(words, options.args or {})
end

-- Gives true, or nil and what the server said. It also ends if this process is killed.
function Server:launch()
  local launch = "echo $$; exec setpriv --pdeathsig KILL %s 2>&1 </dev/null"
  self.pipe = assert(io.popen(launch:format(command_of(self:argv()))))
  -- Finalizers run newest first, and the pipe's own would wait for the server to end.
  self.stopper = setmetatable({}, { __gc = function(stopper) if self.stopper == stopper then self:stop() end end })
  self.pid = self.pipe:read("l")
  local said = ""
  for line in self.pipe:lines() do
    if line:lower():find("ready to accept connections") then return true end
    said = said .. line .. "\n"
  end
  self.pipe:close()
  return nil, said
end

function Server:stop(signal)
  if io.type(self.pipe) ~= "file" then return end
  os.execute(("kill -s %s %s 2>/dev/null"):format(signal or "KILL", self.pid))
  self.pipe:read("a")
  self.pipe:close()
end

function Server:restart()
  self:stop()
  assert(self:launch())
end

function Server:cli(...)
  local words = { "redis-cli", "--no-auth-warning", "-h", "127.0.0.1", "-p", self.port }
  if self.options.password then append(words, { "-a", self.options.password }) end
  local pipe <close> = assert(io.popen(command_of(append(words, { ... }))))
  return (pipe:read("a"):gsub("\n$", ""))
end

function Server:__close()
  self:stop()
end

function redis.start(options)
  local server = setmetatable({ options = options or {}, dir = script.temp_dir() }, Server)
  server.program = link_program(server.dir)
  local is_up, said
  for _ = 1, 5 do -- the port may be taken
    server.port = ports.free()
    is_up, said = server:launch()
    if is_up then break end
  end
  assert(is_up, said)
  local password = server.options.password and ":" .. server.options.password .. "@" or ""
  server.url = ("%s://%s127.0.0.1:%d"):format(server.options.tls and "rediss" or "redis", password, server.port)
  return server
end

-- busted reloads this module, so the server is kept in the registry.
function redis.shared()
  local registry = debug.getregistry()
  registry["spec.redis"] = registry["spec.redis"] or redis.start()
  return registry["spec.redis"]
end

return redis
