---@meta
-- luacheck: ignore 241 (the tables that stand for classes are never read)

---@alias tide.Wiring "pipe"|"inherit"|"ignore"

---One of the two is nil.
---@class tide.Exit
---@field code integer?
---@field signal string?

---@class tide.RunResult: tide.Exit
---@field stdout string
---@field stderr string

---@class tide.CommandOptions
---@field cwd string?
---@field env table<string, string>? the whole environment

---@class tide.SpawnOptions: tide.CommandOptions
---@field stdin tide.Wiring?
---@field stdout tide.Wiring?
---@field stderr tide.Wiring?

---@class tide.RunOptions: tide.CommandOptions
---@field stdin string?
---@field check boolean?
---@field max_output number?

---@class tide.InputPipe: tide.Stream
local InputPipe = {}

---Sends what was written, and closes the pipe.
function InputPipe:shutdown() end

---@class tide.core.Child
local Child = {}

---@return tide.Exit
function Child:wait() end

---@param number integer?
---@return boolean
function Child:kill(number) end

function Child:close() end

---@class tide.core.Hold

---@class tide.core.process
---@field signals tide.Signals?
local process = {}

---@param argv string[]
---@param env string[]? each "NAME=value"
---@param cwd string?
---@param stdin tide.Wiring
---@param stdout tide.Wiring
---@param stderr tide.Wiring
---@param max_output integer?
---@return tide.core.Child child
---@return tide.InputPipe? stdin
---@return tide.Stream? stdout
---@return tide.Stream? stderr
---@return integer pid
function process.spawn(argv, env, cwd, stdin, stdout, stderr, max_output) end

---@param name any
---@return integer?
function process.signal_number(name) end

---Calls `fn` for each such signal. With no `fn`, it brings back the earlier handling.
---@param number integer
---@param fn function?
function process.hear(number, fn) end

---Keeps the loop alive until it is closed.
---@return tide.core.Hold
function process.hold_for_signal() end

---@param fd integer
---@return tide.Stream
function process.standard_stream(fd) end
