-- Both clients keep a pool of connections to a sink in another process, which offers PIPELINING and no TLS.
local shell = require "bench.harness.shell"

local function row(name, workload, count)
  return { name = name, workload = workload, count = count, unit = "/s", targets = { { 2, "nodemailer" } } }
end

return {
  contenders = {
    { name = "tide", runtime = "lua", program = "tide.lua" },
    { name = "nodemailer", runtime = "node", program = "nodemailer.cjs", npm = { "nodemailer@11" } },
  },
  set_up = function(fixture)
    local path = fixture.folder .. "/port"
    fixture:serve({ os.getenv("TIDE_LUA") or "lua5.4", "bench/mail/sink.lua", path }, shell.command("test", "-s", path))
    return { assert(shell.run(shell.command("cat", path))) }
  end,
  rows = {
    row("Mail: 5k short messages, one at a time", "short_1", 5000),
    row("Mail: 10k short messages, on 5 connections", "short_5", 10000),
    row("Mail: 2k with 20 KB of HTML, to 3 people", "rich", 2000),
    row("Mail: 200 with a 1 MB attachment", "attached", 200),
  },
}
