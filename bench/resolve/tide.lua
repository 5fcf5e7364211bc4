local tide, dns = require "tide", require "tide.dns"

local resolver = dns.resolver { servers = { arg[3] } }
local started, found = 0, 0

local function next_name()
  started = started + 1
  return started .. ".any.tide.test"
end

local function ask_in_turn(count)
  while started < count do
    local addresses = resolver:resolve(next_name())
    found = found + #addresses
  end
  return found
end

local function ask_with_callbacks(count)
  local function on_answer(err, addresses)
    assert(not err, err)
    found = found + #addresses
    if started < count then resolver:resolve(next_name(), on_answer) end
  end
  resolver:resolve(next_name(), on_answer)
end

local function side_by_side(width, count, ask)
  for _ = 1, width do
    tide.spawn(ask, count)
  end
  tide.run()
  return found
end

require("bench.harness.workload")({
  tasks_64 = function(count) return side_by_side(64, count, ask_in_turn) end,
  callbacks_64 = function(count) return side_by_side(64, count, ask_with_callbacks) end,
  at_once = function(count) return side_by_side(count, count, ask_with_callbacks) end,
  top_level = ask_in_turn,
}, tide.now)
