local http, process = require "tide.http", require "tide.process"

local LARGE = ("0"):rep(65536)

local handlers = {
  text = function() return "Hello, world!" end,
  large = function() return LARGE end,
  json = http.router {
    ["GET /users/:id"] = function(request) return { json = { id = request.params.id } } end,
  },
}

local server <close> = http.serve(handlers[arg[1]])
local _, port = server:address()
io.write(process.run({ "bench/http_server/load.sh", arg[1], arg[2], tostring(port) }).stdout)
