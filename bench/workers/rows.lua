-- Each contender starts its two workers before it is timed.
local function round_trips(name, workload, count)
  return { name = name, workload = workload, count = count, peers = { "piscina" }, targets = { { 2, "piscina" } } }
end

return {
  contenders = {
    { name = "tide", runtime = "lua", program = "tide.lua" },
    { name = "piscina", runtime = "node", program = "piscina.cjs", npm = { "piscina@5" } },
    { name = "one core", runtime = "lua", program = "one_core.lua" },
  },
  rows = {
    round_trips("10k worker round trips, one at a time", "numbers_1", 10000),
    round_trips("50k worker round trips, 64 at a time", "numbers_64", 50000),
    round_trips("1k worker round trips of 200 records", "records_1", 1000),
    {
      name = "40 computations on two workers",
      workload = "compute",
      count = 40,
      unit = "/s",
      peers = { "one core" },
      targets = { { 1.8, "one core" } },
    },
  },
}
