local uv = require "luv"

local function run(argv, callback)
  local pipes, outputs, left = { uv.new_pipe(), uv.new_pipe() }, {}, 3
  local function finish(handle)
    handle:close()
    left = left - 1
    if left == 0 then callback(table.concat(outputs[1])) end
  end
  local child
  child = uv.spawn(argv[1], { args = { table.unpack(argv, 2) }, stdio = { nil, pipes[1], pipes[2] } }, function(code)
    assert(code == 0)
    finish(child)
  end)
  for i, pipe in ipairs(pipes) do
    outputs[i] = {}
    pipe:read_start(function(err, piece)
      assert(not err, err)
      if piece then table.insert(outputs[i], piece) else finish(pipe) end
    end)
  end
end

local function run_all(argv, count, width)
  local started, work = 0, 0
  local function start_next(output)
    work = work + #output
    started = started + 1
    if started <= count then run(argv, start_next) end
  end
  for _ = 1, width do
    start_next("")
  end
  uv.run()
  return work
end

require("bench.harness.workload")(require("bench.process.common")(run_all), function() return uv.hrtime() / 1e6 end)
