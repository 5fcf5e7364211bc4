-- The workloads, given `run_all(argv, count, width)`, which returns the bytes of output.
local ECHO, MEGABYTE = { "echo", "hello" }, 1 << 20

-- It is filled before the timing starts.
local heap = {}
for i = 1, arg[1] == "large_heap" and 500 or 0 do
  heap[i] = ("x"):rep(1024):rep(1024)
end

return function(run_all)
  return {
    run_1 = function(count) return run_all(ECHO, count, 1) end,
    run_64 = function(count) return run_all(ECHO, count, 64) end,
    large_output = function(count) return run_all({ "head", "-c", tostring(count * MEGABYTE), "/dev/zero" }, 1, 1) end,
    large_heap = function(count) return #heap > 0 and run_all(ECHO, count, 1) end,
  }
end
