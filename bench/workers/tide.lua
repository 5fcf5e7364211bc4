local tide, workers = require "tide", require "tide.workers"

local pool = workers.pool { size = 2 }

local function echo(value)
  return value
end

local records = {}
for id = 1, 200 do
  records[id] = { id = id, name = "record " .. id, score = id / 4 }
end

-- `call` gives 1 for a right answer.
local function at_a_time(width, call)
  return function(count)
    local started, work = 0, 0
    for _ = 1, width do
      tide.spawn(function()
        while started < count do
          started = started + 1
          local done = call()
          work = work + done
        end
      end)
    end
    tide.run()
    return work
  end
end

local function send_number()
  return pool:run(echo, 1)
end

at_a_time(64, send_number)(1000)
require "bench.harness.workload"({
  numbers_1 = at_a_time(1, send_number),
  numbers_64 = at_a_time(64, send_number),
  records_1 = at_a_time(1, function() return pool:run(echo, records)[200].id // 200 end),
  compute = at_a_time(64, function() return pool:run((require "bench.workers.compute")) end),
}, tide.now)
