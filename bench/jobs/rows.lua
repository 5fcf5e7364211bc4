local NONE, TWICE = {}, { { 2 } }

return {
  contenders = {
    { name = "tide", runtime = "lua", program = "tide.lua" },
    { name = "p-map", runtime = "node", program = "peers.cjs", npm = { "p-map@7" } },
  },
  rows = {
    { name = "map, 1M jobs that return at once", workload = "returning", count = 1000000, targets = TWICE },
    { name = "map, 1M jobs that await", workload = "awaiting", count = 1000000, targets = TWICE },
    { name = "map, 200k jobs that sleep, 10k at a time", workload = "sleeping", count = 200000, targets = TWICE },
    { name = "map, 50k lists of 10 (per list)", workload = "small", count = 50000, work = 500000, targets = TWICE },
    { name = "map, 100k jobs that await, with grace", workload = "graceful", count = 100000, peers = NONE },
    { name = "worklist, 500k jobs that each push one", workload = "worklist", count = 500000, peers = NONE },
    { name = "channel, 300k values with no buffer", workload = "unbuffered", count = 300000, peers = NONE },
    { name = "channel, 300k values with a buffer of 64", workload = "buffered", count = 300000, peers = NONE },
    { name = "semaphore, 300k permits, 4 among 16 tasks", workload = "semaphore", count = 300000, peers = NONE },
    { name = "semaphore, 100k waiters cancelled", workload = "cancelled", count = 100000, peers = NONE },
    { name = "limiter, 300k takes by 16 tasks", workload = "limiter", count = 300000, peers = NONE },
    { name = "Peak memory, each over 100k items", workload = "each", count = 100000, unit = "MB", peers = NONE },
    { name = "Peak memory, each over 10M items", workload = "each", count = 10000000, unit = "MB", peers = NONE },
  },
}
