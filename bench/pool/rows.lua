local FILES, FILE_SIZE = 256, 2048

-- The work is the bytes read, the sizes found, or the addresses found. Rows with no target are tide's alone.
local function row(name, workload, count, targets)
  local work = workload:find("^lookup") and count or count * FILE_SIZE
  local peers = not targets and {} or nil
  return { name = name, workload = workload, count = count, work = work, targets = targets, peers = peers }
end

return {
  set_up = function(fixture)
    for i = 1, FILES do
      fixture:write(i .. ".txt", ("x"):rep(FILE_SIZE))
    end
    return { fixture.folder, FILES }
  end,
  rows = {
    row("30k reads of 2 KB files, 64 at a time", "read_64", 30000, { { 1.5, "luv" }, { 1.2 } }),
    row("30k reads, 64 at a time, with callbacks", "read_64_callbacks", 30000),
    row("5k reads of 2 KB files, one at a time", "read_1", 5000, { { 3, "luv" }, { 1.1 } }),
    row("5k reads, one at a time, with callbacks", "read_1_callbacks", 5000),
    row("5k reads, one at a time, at the top level", "read_1_at_top_level", 5000),
    row("50k stats, 64 at a time", "stat_64", 50000, { { 1.5, "luv" }, { 1.2, "node" } }),
    row("50k stats, 64 at a time, with callbacks", "stat_64_callbacks", 50000),
    row("10k lookups of localhost, 64 at a time", "lookup_64", 10000, { { 2 } }),
    row("10k lookups, 64 at a time, with callbacks", "lookup_64_callbacks", 10000),
    row("2k lookups, one at a time, at the top level", "lookup_1_at_top_level", 2000),
  },
}
