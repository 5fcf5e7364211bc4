-- A contender is a column of the table:
--   name     the first contender is the one that the others are compared with
--   runtime  "lua", "node", "bun" or "deno"
--   program  a file in the suite's folder
--   module   optional; a Lua module without which it is left out
--   npm      optional; packages to install into the build folder, where `require` finds them
local shell = require "bench.harness.shell"

local contenders = {}

local STANDARD = {
  { name = "tide", runtime = "lua", program = "tide.lua" },
  { name = "luv", runtime = "lua", program = "luv.lua", module = "luv" },
  { name = "node", runtime = "node", program = "peers.cjs" },
  { name = "bun", runtime = "bun", program = "peers.cjs" },
  { name = "deno", runtime = "deno", program = "peers.cjs" },
}

local RUNTIMES = {
  lua = { os.getenv("TIDE_LUA") or "lua5.4" },
  node = { os.getenv("NODE") or "node" },
  bun = { os.getenv("BUN") or "bun" },
  deno = { os.getenv("DENO") or "deno", "run", "--allow-all" },
}

local NPM_PREFIX = (os.getenv("TIDE_BUILD") or "build") .. "/bench"
contenders.environment = shell.command("NODE_PATH=" .. NPM_PREFIX .. "/node_modules", "DENO_NO_UPDATE_CHECK=1")

local function install(packages)
  return shell.run(shell.command("npm", "install", "--prefer-offline", "--prefix", NPM_PREFIX, table.unpack(packages)))
end

-- Gives the version of a contender's runtime, or nil and why it cannot take part.
local function check(contender)
  local executable = RUNTIMES[contender.runtime][1]
  local version = shell.run(shell.command(executable, "-v"))
  if not version then
    return nil, "cannot run " .. executable
  elseif contender.module and not shell.run(shell.command(executable, "-l", contender.module, "-e", "")) then
    return nil, "no Lua module " .. contender.module
  elseif contender.npm and not install(contender.npm) then
    return nil, "npm could not install " .. table.concat(contender.npm, ", ")
  end
  return contender.runtime .. " " .. version:match("%d[%d.]*")
end

---Gives each contender as its `name`, and either a `version` and a `command`, or why it is `absent`.
function contenders.prepare(list, folder)
  local prepared = {}
  for i, contender in ipairs(list or STANDARD) do
    local version, absent = check(contender)
    local runtime = shell.command(table.unpack(RUNTIMES[contender.runtime]))
    local command = runtime .. " " .. shell.command(folder .. "/" .. contender.program)
    prepared[i] = { name = contender.name, version = version, command = command, absent = absent }
  end
  return prepared
end

---Gives those of the prepared contenders that take part in a row with these `peers`.
function contenders.named(prepared, peers)
  local is_named = { [prepared[1].name] = true }
  for _, name in ipairs(peers or {}) do
    is_named[name] = true
  end
  local chosen = {}
  for _, contender in ipairs(prepared) do
    chosen[#chosen + 1] = not contender.absent and (not peers or is_named[contender.name]) and contender or nil
  end
  return chosen
end

return contenders
