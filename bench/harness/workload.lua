-- The main function of a Lua program that is run as `program WORKLOAD COUNT ARGUMENTS...`. A workload gets the count
-- and the arguments, and returns how much work it saw done. workload.cjs is the same for JavaScript.
local function peak_kb()
  local status <close> = assert(io.open("/proc/self/status"))
  return status:read("a"):match("VmHWM:%s*(%d+)")
end

return function(workloads, now)
  local start = now()
  local work = workloads[arg[1]](tonumber(arg[2]), table.unpack(arg, 3))
  local ms = now() - start
  print(("work=%d ms=%f peak_kb=%s"):format(work, ms, peak_kb()))
end
