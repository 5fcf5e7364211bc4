-- The work is the bytes of output.
local LINE, MEGABYTE = #"hello\n", 1 << 20

local function row(name, workload, count, work)
  return { name = name, workload = workload, count = count, work = work, peers = { "luv", "node" },
    targets = { { 2, "node" } } }
end

return {
  rows = {
    row("300 child processes, one at a time", "run_1", 300, 300 * LINE),
    row("600 child processes, 64 at a time", "run_64", 600, 600 * LINE),
    row("A child's 200 MB of output, whole (per MB)", "large_output", 200, 200 * MEGABYTE),
    row("100 child processes from a 500 MB heap", "large_heap", 100, 100 * LINE),
  },
}
