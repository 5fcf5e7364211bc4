local tide, http = require "tide", require "tide.http"

local WIDTH, SIZE = 50, 1024
local started, whole = 0, 0

local function note(response)
  if #response.body == SIZE then whole = whole + 1 end
end

local function get_in_turn(count, url, client)
  while started < count do
    started = started + 1
    note(client.get(url))
  end
  return whole
end

local function get_with_callbacks(count, url)
  if started == count then return end
  started = started + 1
  http.get(url, function(err, response)
    note(assert(response, err))
    get_with_callbacks(count, url)
  end)
end

local function side_by_side(get, ...)
  for _ = 1, WIDTH do
    tide.spawn(get, ...)
  end
  tide.run()
  return whole
end

require("bench.harness.workload")({
  tasks = function(count, url) return side_by_side(get_in_turn, count, url, http) end,
  secure = function(count, _, url, ca)
    return side_by_side(get_in_turn, count, url, http.client { tls = { ca = ca } })
  end,
  callbacks = function(count, url) return side_by_side(get_with_callbacks, count, url) end,
  top_level = function(count, url) return get_in_turn(count, url, http) end,
}, tide.now)
