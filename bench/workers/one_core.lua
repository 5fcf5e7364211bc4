local compute = require "bench.workers.compute"

require "bench.harness.workload"({
  compute = function(count)
    local work = 0
    for _ = 1, count do
      work = work + compute()
    end
    return work
  end,
}, require("tide").now)
