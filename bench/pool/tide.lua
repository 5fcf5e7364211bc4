local common = require "bench.pool.common"
local tide, dns, fs = require "tide", require "tide.dns", require "tide.fs"

-- `start(fn)` begins each of the `width` loops that share the calls.
local function with_waits(start, width, call, list, size_of)
  return function(count)
    local started, work = 0, 0
    local function take_turns()
      while started < count do
        started = started + 1
        local size = size_of(call(list[started % #list + 1]))
        work = work + size
      end
    end
    for _ = 1, width do
      start(take_turns)
    end
    tide.run()
    return work
  end
end

local function at_top_level(fn)
  fn()
end

local workloads = {}
for name, operation in pairs {
  read = { fs.read_file, common.paths, string.len },
  stat = { fs.stat, common.paths, common.size_of_stat },
  lookup = { dns.lookup, common.hosts, common.one_if_found },
} do
  for _, width in ipairs { 1, 64 } do
    workloads[name .. "_" .. width] = with_waits(tide.spawn, width, table.unpack(operation))
    workloads[name .. "_" .. width .. "_callbacks"] = common.with_callbacks(tide.run, width, table.unpack(operation))
  end
  workloads[name .. "_1_at_top_level"] = with_waits(at_top_level, 1, table.unpack(operation))
end

require("bench.harness.workload")(workloads, tide.now)
