-- Usage: respond_then_work.lua [--workers N] [port]
-- A web server that answers at once and does the job afterwards. With no port, it makes one request to itself.
local tide, http = require "tide", require "tide.http"
local jobs, workers = require "tide.jobs", require "tide.workers"
local options = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/options.lua")

local given, words = options.parse(arg, {
  usage = "respond_then_work.lua [options] [PORT]",
  about = "Answers each request at once, and does its job afterwards.",
  options = { { "--workers", "N", "serve on N cores", default = 1, type = "integer", min = 1 } },
})
local cores = given.workers
local port = words[1] and (math.tointeger(tonumber(words[1])) or error("the port must be a whole number"))

-- This runs in another Lua state, so it uses none of the variables around it.
local function serve(where)
  local loop, report = require "tide", require("tide.workers").post
  local server = require("tide.http").serve(where, function()
    -- The response does not wait for this task. The server does, when it closes.
    loop.spawn(function()
      loop.sleep(100)
      report("job done")
    end)
    return { status = 202, body = "accepted" }
  end)
  report(select(2, server:address()))
end

tide.run(function()
  local news = jobs.channel(math.huge)
  local pool <close> = workers.pool { size = cores }
  pool:on("message", function(message) news:send(message) end)

  -- Each worker reports its port once it listens, and the next one shares it.
  local shared_port = port
  for _ = 1, cores do
    tide.spawn(pool.run, pool, serve, { port = shared_port, reuse_port = cores > 1 })
    repeat shared_port = news:receive() until math.type(shared_port)
  end
  local url = ("http://127.0.0.1:%d/"):format(shared_port)

  if port then
    io.write("listening on ", url, "\n"):flush()
    for message in news:items() do
      io.write(message, "\n"):flush()
    end
  else
    print(http.post(url).body)
    print(news:receive())
  end
end)
