---Child processes, signals and the standard streams. See docs/process.md.
local tide = require "tide"
local core = require "tide.core"
local check = require "tide.internal.check"
local signals = require "tide.process.signals"

local DEFAULT_MAX_OUTPUT = 256 << 20
-- How much of a failed command's stderr its message shows.
local EXCERPT_BYTES = 400
local STANDARD_STREAMS = { stdin = 0, stdout = 1, stderr = 2 }

---@class tide.process
---@field stdin tide.Stream
---@field stdout tide.Stream
---@field stderr tide.Stream
local process = { signals = signals.emitter }

---@type tide.Rule
local function text(value)
  return check.string(value) or value:find("\0", 1, true) and "string contains a NUL byte" or nil
end

---@type tide.Rule
local function command(argv)
  if type(argv) ~= "table" then return "list of a command and its arguments expected, got " .. type(argv) end
  local last = 1
  for key in pairs(argv) do
    if math.type(key) ~= "integer" or key < 1 then return ("unexpected key '%s'; options go second"):format(key) end
    last = math.max(last, key)
  end
  for i = 1, last do
    local problem = text(rawget(argv, i))
    if problem then return ("item %d: %s"):format(i, problem) end
  end
end

---@type tide.Rule
local function environment(env)
  if type(env) ~= "table" then return check.table(env) end
  for name, value in pairs(env) do
    if text(name) or not name:find("^[^=]+$") then return ("%q is no name for a variable"):format(tostring(name)) end
    local problem = text(value)
    if problem then return ("%s: %s"):format(name, problem) end
  end
end

local WIRINGS = { pipe = true, inherit = true, ignore = true }
local wiring = check.rule('"pipe", "inherit" or "ignore"', function(value) return WIRINGS[value] end)

local SPAWN_RULES = { cwd = text, env = environment, stdin = wiring, stdout = wiring, stderr = wiring }
local RUN_RULES =
  { cwd = text, env = environment, stdin = check.string, check = check.boolean, max_output = check.count(0) }

---@param env table<string, string>?
---@return string[]?
local function assignments(env)
  if not env then return nil end
  local list = {}
  for name, value in pairs(env) do
    list[#list + 1] = name .. "=" .. value
  end
  table.sort(list)
  return list
end

---@class tide.Child
---@field pid integer
---@field stdin tide.InputPipe?
---@field stdout tide.Stream?
---@field stderr tide.Stream?
local Child = { __name = "tide.child" }
Child.__index = Child

---@type table<tide.Child, tide.core.Child>
local handles = setmetatable({}, { __mode = "k" })

---@param child tide.Child
---@param method string
---@return tide.core.Child
local function handle_of(child, method)
  if not handles[child] then check.fail(method, 1, "child expected, got " .. type(child)) end
  return handles[child]
end

---Waits for the child to end.
---@return tide.Exit
function Child:wait()
  return (handle_of(self, "wait"):wait())
end

---@param name string? "TERM" by default
---@return boolean sent false if the child has ended
function Child:kill(name)
  local handle = handle_of(self, "kill")
  if name == nil then name = "TERM" end
  check.argument("kill", 1, name, signals.name)
  return (handle:kill(core.process.signal_number(name)))
end

---Ends the child and what it started, by TERM and then KILL, and closes its pipes.
function Child:close()
  handle_of(self, "close"):close()
end
Child.__close = Child.close

---Starts a command, with no shell.
---@param argv string[]
---@param options tide.SpawnOptions?
---@return tide.Child
function process.spawn(argv, options)
  check.argument("spawn", 1, argv, command)
  options = check.options("spawn", 2, options, SPAWN_RULES)
  local child = setmetatable({}, Child)
  handles[child], child.stdin, child.stdout, child.stderr, child.pid = core.process.spawn(
    argv, assignments(options.env), options.cwd,
    options.stdin or "pipe", options.stdout or "pipe", options.stderr or "inherit")
  return child
end

---A child need not read its input, so the only errors here, EPIPE and cancellation, are none of the caller's.
---@param stdin tide.Stream
---@param input string
local function feed(stdin, input)
  pcall(stdin.write, stdin, input)
  pcall(stdin.close, stdin)
end

---@param pipe tide.Stream
---@param name string
---@param argv string[]
---@param limit integer
---@return string
local function drain(pipe, name, argv, limit)
  local ok, output = pcall(pipe.read, pipe, "a")
  if ok then return output --[[@as string]] end
  if type(output) ~= "table" or output.code ~= "ETOOBIG" then error(output, 0) end
  error(core.error("ETOOBIG", ("'%s' wrote more than max_output, %d bytes, to %s"):format(argv[1], limit, name)))
end

---Arguments may hold secrets, so the message names the command alone.
---@param argv string[]
---@param result tide.RunResult
---@return tide.Error
local function failure(argv, result)
  local how = result.signal and "was killed by " .. result.signal or "exited with code " .. result.code
  local excerpt = result.stderr:sub(-EXCERPT_BYTES):match("^[%s\x80-\xbf]*(.-)%s*$")
  return core.error("EEXIT", ("'%s' %s%s"):format(argv[1], how, excerpt == "" and "" or ": " .. excerpt),
    { exit_code = result.code, signal = result.signal, stdout = result.stdout, stderr = result.stderr })
end

---Runs a command to its end, with no shell, and gives all that it wrote.
---@param argv string[]
---@param options tide.RunOptions?
---@param extra nil
---@return tide.RunResult
function process.run(argv, options, extra)
  check.argument("run", 1, argv, command)
  options = check.options("run", 2, options, RUN_RULES)
  if extra ~= nil then check.fail("run", 3, "nothing expected; for a callback, use tide.spawn") end
  local limit = math.tointeger(options.max_output or DEFAULT_MAX_OUTPUT) or math.maxinteger
  core.begin_wait()
  local child <close>, stdin, stdout, stderr = core.process.spawn(
    argv, assignments(options.env), options.cwd, options.stdin and "pipe" or "ignore", "pipe", "pipe", limit)
  local result = tide.scope(function()
    local feeding = stdin and tide.spawn(feed, stdin, options.stdin)
    local errors = tide.spawn(drain, stderr, "stderr", argv, limit)
    local output = drain(stdout --[[@as tide.Stream]], "stdout", argv, limit)
    local exit = child:wait() --[[@as tide.RunResult]]
    exit.stdout, exit.stderr = output, errors:await()
    if feeding then feeding:cancel() end
    return exit
  end)
  if result.code ~= 0 and options.check ~= false then error(failure(argv, result)) end
  return result
end

return setmetatable(process, {
  __index = function(_, name)
    return STANDARD_STREAMS[name] and core.process.standard_stream(STANDARD_STREAMS[name])
  end,
})
