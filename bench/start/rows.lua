local shell = require "bench.harness.shell"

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
    {
      name = "tide -e '' beside bun -e 0",
      workload = "start",
      commands = { tide = "bin/tide -e ''", bun = shell.command(os.getenv("BUN") or "bun", "-e", "0") },
      output = "",
      count = 20,
      unit = "ms/start",
      peers = { "bun" },
      targets = { { 4, "bun" } },
    },
  },
}
