-- Looks at other processes through /proc.
local processes = {}

-- "S", "Z" and so on, or nil once it has been reaped.
function processes.state(pid)
  local file <close> = io.open("/proc/" .. pid .. "/stat")
  return file and (file:read("a") or ""):match(".*%) (%a)")
end

-- For a grandchild, which is not ours to reap.
function processes.has_ended(pid)
  local state = processes.state(assert(tonumber(pid)))
  return state == nil or state == "Z" or state == "X"
end

return processes
