-- Each program starts its server and then load.sh, which sets wrk on it for a fixed time. So a row's count is only the
-- least that has to be served.
local function row(name, workload, targets)
  return { name = "HTTP server: " .. name, workload = workload, count = 1000, unit = "/s", targets = targets }
end

local EACH = { { false, "node" }, { false, "bun" } }

return {
  contenders = {
    { name = "tide", runtime = "lua", program = "tide.lua" },
    { name = "node", runtime = "node", program = "peers.cjs" },
    { name = "bun", runtime = "bun", program = "peers.cjs" },
  },
  rows = {
    row("a short text, wrk -t1 -c64", "text", { { 1.8, "node" }, { 1, "bun" } }),
    row("a route with a param, and JSON", "json", EACH),
    row("64 KB of text", "large", EACH),
  },
}
