return {
  rows = {
    {
      name = "Start, one timer, exit",
      workload = "start",
      count = 10,
      unit = "ms/start",
      -- luv starts the same interpreter as tide, so neither can be far ahead of the other.
      targets = { { 4, "node", "bun", "deno" } },
    },
  },
}
