-- What a suite sets up for its programs. All of it goes away when the suite ends.
local shell = require "bench.harness.shell"

local Fixture = {}
Fixture.__index = Fixture

---A fixture has a temporary `folder`.
function Fixture.new()
  local folder = assert(shell.run("mktemp -d")):match("[^\n]+")
  return setmetatable({ folder = folder, servers = {}, kept = {} }, Fixture)
end

---Writes a file in the folder, and gives its path.
function Fixture:write(name, content)
  local path = self.folder .. "/" .. name
  local file <close> = assert(io.open(path, "w"))
  assert(file:write(content))
  return path
end

---Starts a server that stays in the foreground, and waits until the shell command `is_ready` succeeds.
function Fixture:serve(argv, is_ready)
  local log = ("%s/server-%d.log"):format(self.folder, #self.servers + 1)
  local command = ("echo $$; exec %s >%s 2>&1"):format(shell.command(table.unpack(argv)), shell.command(log))
  local pipe = assert(io.popen(command))
  table.insert(self.servers, { pipe = pipe, pid = pipe:read("l") })
  if not shell.run(("for try in $(seq 100); do %s && exit; sleep 0.1; done; exit 1"):format(is_ready)) then
    error(("%s did not start:\n%s"):format(argv[1], shell.run(shell.command("cat", log))))
  end
end

---Closes `value` when the suite ends. Gives it back.
function Fixture:keep(value)
  table.insert(self.kept, value)
  return value
end

function Fixture:__close()
  for _, value in ipairs(self.kept) do
    local _ <close> = value
  end
  for _, server in ipairs(self.servers) do
    shell.run("kill " .. server.pid)
    server.pipe:close()
  end
  shell.run(shell.command("rm", "-rf", self.folder))
end

return Fixture
