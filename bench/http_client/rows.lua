local certificates = require "spec.support.certificates"
local nginx = require "spec.support.nginx"

local function row(name, workload, count, targets)
  return { name = name, workload = workload, count = count, unit = "/s", targets = targets }
end

local function memory_row(name, count)
  return { name = name, workload = "tasks", count = count, unit = "MB", peers = { "node", "bun" } }
end

return {
  contenders = {
    { name = "tide", runtime = "lua", program = "tide.lua" },
    { name = "node", runtime = "node", program = "http.cjs" },
    { name = "fetch", runtime = "node", program = "fetch.cjs" },
    { name = "bun", runtime = "bun", program = "fetch.cjs" },
  },
  set_up = function(fixture)
    fixture:write("page", ("x"):rep(1024))
    local settings = "access_log off; open_file_cache max=10;"
    local server = fixture:keep(nginx.start { root = fixture.folder, tls = true, http = settings })
    return { server.url .. "/page", server.https_url .. "/page", certificates.ca }
  end,
  rows = {
    row("GETs of 1 KB from nginx, 50 at a time", "tasks", 50000, { { 3, "node" }, { 0.85, "bun" } }),
    row("GETs of 1 KB over HTTPS, 50 at a time", "secure", 50000, { { 2.5, "node" } }),
    row("GETs of 1 KB, 50 at a time, with callbacks", "callbacks", 50000),
    row("GETs of 1 KB, one at a time", "top_level", 10000),
    memory_row("Peak memory of 1,000 GETs, 50 at a time", 1000),
    memory_row("Peak memory of 100,000 GETs, 50 at a time", 100000),
  },
}
