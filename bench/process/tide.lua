local tide, process = require "tide", require "tide.process"

local function run_all(argv, count, width)
  local started, work = 0, 0
  local function take_turns()
    while started < count do
      started = started + 1
      local size = #process.run(argv).stdout
      work = work + size
    end
  end
  for _ = 1, width do
    tide.spawn(take_turns)
  end
  tide.run()
  return work
end

require("bench.harness.workload")(require("bench.process.common")(run_all), tide.now)
