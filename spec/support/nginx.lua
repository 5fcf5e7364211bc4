-- A real HTTP server on loopback, in a process of its own.
--
--   local server <close> = nginx.start { root = FOLDER }
--
-- Options: `root` (a new, empty folder by default), `site` (more directives for each server), `http` (more for the http
-- block) and `tls` (true for the three secure ports). A server has `root`, `log` (the path of its access log) and:
--   url           http://127.0.0.1:PORT
--   https_url     HTTP/1.1 over TLS, with certificates.good
--   h2_url        the same with HTTP/2
--   mutual_url    as https_url, but it demands certificates.client
local certificates = require "spec.support.certificates"
local ports = require "spec.support.ports"
local script = require "spec.support.script"

local nginx = {}

local CONFIGURATION = [[
daemon off;
master_process off;
pid nginx.pid;
error_log error.log notice;
events { worker_connections 1000; }
http {
  types { text/html html htm; text/css css; text/plain txt; application/json json; }
  default_type application/octet-stream;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  keepalive_requests 1000000;
  root "%s";
  %s
  %s
}
]]

local LISTENERS = {
  { field = "url", scheme = "http", directives = ";" },
  { field = "https_url", scheme = "https", directives = " ssl;" },
  { field = "h2_url", scheme = "https", directives = " ssl http2;" },
  { field = "mutual_url", scheme = "https", directives = " ssl; ssl_verify_client on;" },
}

local function tls_directives()
  return ("ssl_protocols TLSv1.2 TLSv1.3; ssl_certificate %s; ssl_certificate_key %s; ssl_client_certificate %s;")
    :format(certificates.good.cert, certificates.good.key, certificates.ca)
end

local Server = {}

function Server:__close()
  if io.type(self.pipe) ~= "file" then return end
  os.execute(("kill %s 2>/dev/null"):format(self.pid))
  self.pipe:close()
end
Server.__gc = Server.__close

local function configure(server, options)
  local next_port = table.concat({ ports.free(4) }, " "):gmatch("%d+")
  local blocks = { options.tls and tls_directives() or "" }
  for i = 1, options.tls and #LISTENERS or 1 do
    local listener, address = LISTENERS[i], "127.0.0.1:" .. next_port()
    server[listener.field] = listener.scheme .. "://" .. address
    blocks[i + 1] = ("server { listen %s%s %s }"):format(address, listener.directives, options.site or "")
  end
  local http = options.http or ""
  local file <close> = assert(io.open(server.folder .. "/nginx.conf", "w"))
  http = http:find("access_log") and http or "access_log access.log; " .. http
  assert(file:write(CONFIGURATION:format(server.root, http, table.concat(blocks, "\n"))))
end

-- nginx logs its limits once it is listening. It also ends if this process is killed.
local LAUNCH = [[
  cd %s; echo $$
  (until grep -qs -e getrlimit -e emerg error.log || ! kill -0 $$; do sleep 0.01; done; grep getrlimit error.log) &
  exec setpriv --pdeathsig TERM %s -p "$PWD" -c nginx.conf -e error.log >output 2>&1 </dev/null
]]

local function launch(options)
  local folder = script.temp_dir()
  local server = { folder = folder, root = options.root or script.temp_dir(), log = folder .. "/access.log" }
  configure(server, options)
  server.pipe = assert(io.popen(LAUNCH:format(script.quote(folder), script.quote(script.build .. "/spec/nginx"))))
  server.pid = server.pipe:read("l")
  setmetatable(server, Server)
  if server.pipe:read("l") then return server end
  local _ <close> = server
  local output <close> = assert(io.open(folder .. "/output"))
  return nil, output:read("a")
end

---Starts a server, which ends when it is closed or collected. It blocks until the server listens.
function nginx.start(options)
  local server, problem
  for _ = 1, 3 do -- a port may have been taken meanwhile
    server, problem = launch(options or {})
    if server then break end
  end
  return assert(server, problem)
end

return nginx
