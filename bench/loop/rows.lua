local JAVASCRIPT, NONE = { "node", "bun", "deno" }, {}

return {
  rows = {
    { name = "500k timers of 1-10 ms, armed and fired", workload = "timers", count = 500000, targets = { { 2 } } },
    { name = "500k timers armed and cancelled", workload = "cancelled_timers", count = 500000, targets = { { 2 } } },
    {
      name = "50k tasks sleeping 5 times (per task)",
      workload = "sleeping_tasks",
      count = 50000,
      work = 250000,
      targets = { { 2 } },
    },
    {
      name = "200k immediates, each setting the next",
      workload = "immediate_chain",
      count = 200000,
      peers = JAVASCRIPT,
      targets = { { 1.5 } },
    },
    {
      name = "500k immediates at once",
      workload = "immediates",
      count = 500000,
      peers = JAVASCRIPT,
      targets = { { 1.2 } },
    },
    {
      name = "2M awaits of a settled promise",
      workload = "awaits",
      count = 2000000,
      peers = JAVASCRIPT,
      targets = { { 1, "node" } },
    },
    { name = "2M awaits, in a callback", workload = "awaits_in_callback", count = 2000000, peers = NONE },
    { name = "2M awaits, at the top level", workload = "awaits_at_top_level", count = 2000000, peers = NONE },
    { name = "500k promise handlers, each adding the next", workload = "handlers", count = 500000, peers = NONE },
    {
      name = "2M ticks, each queuing the next",
      workload = "tick_chain",
      count = 2000000,
      peers = JAVASCRIPT,
      targets = { { 0.6, "node" } },
    },
    { name = "5M emits to one listener", workload = "emits", count = 5000000, targets = { { 1, "luv" } } },
    { name = "5M emits, in a callback", workload = "emits_in_callback", count = 5000000, peers = NONE },
    { name = "5M emits, at the top level", workload = "emits_at_top_level", count = 5000000, peers = NONE },
    {
      name = "Peak memory, 100k sleeping tasks",
      workload = "sleeping_tasks",
      count = 100000,
      work = 500000,
      unit = "MB",
      targets = { { 1.5 } },
    },
    { name = "Peak memory, 1M timers", workload = "timers", count = 1000000, unit = "MB", targets = { { 2 } } },
  },
}
