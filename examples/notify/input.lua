-- Reads and checks the whole input. The lines are kept in a nameless temporary file: that takes no memory, works for a
-- pipe, and makes sure that what is sent is what was checked, whatever happens to the file meanwhile.
local fs, process = require "tide.fs", require "tide.process"
local console = require "notify.console"
local parse = require "notify.message"
local services = require "notify.services"

local input = {}

local BYTE_ORDER_MARK = "^\239\187\191"

---@class notify.Entry
---@field number integer of its line in the input
---@field line string
local Entry = {}
Entry.__index = Entry

---@param number integer
---@param line string one that has been checked
---@return notify.Entry
function input.entry(number, line)
  return setmetatable({ number = number, line = line }, Entry)
end

---@return notify.Message
function Entry:message()
  return (assert(parse(self.line)))
end

---@class notify.Batch
---@field count integer
---@field services table<notify.Service, true> those that its messages need
---@field spool file*
local Batch = {}
Batch.__index = Batch

---Starts from the first entry again, so there can be one such iterator at a time.
---@return fun(): notify.Entry?
function Batch:entries()
  assert(self.spool:seek("set"))
  return function()
    local number, line = self.spool:read("n", "l")
    return number and input.entry(number, line:sub(2))
  end
end

---@param result any
---@param problem string?
---@return any result
local function spooled(result, problem)
  return result or error("The temporary copy of the input cannot be written: " .. problem, 0)
end

---@param number integer
---@param line string
---@return string? problem
function Batch:add(number, line)
  local message, problem = parse(line)
  if not message then return problem end
  local service = services.of(message)
  self.count, self.services[service] = self.count + 1, true
  spooled(self.spool:write(number, " ", line, "\n"))
  return service.problem_with(message)
end

---@param line string the first
local function refuse_utf16(line)
  if line:find("^\255\254") or line:find("^\254\255") or line:sub(1, 2):find("\0") then
    error("The input is UTF-16 or UTF-32, as Windows PowerShell saves files. Save it as UTF-8.", 0)
  end
end

---@param path string
---@return fun(): string?
local function lines_of(path)
  if path == "-" then return process.stdin:lines() end
  return fs.lines(path)
end

---Names each bad line, and then raises if there were any.
---@param path string
---@return notify.Batch
function input.read(path)
  local batch = setmetatable({ count = 0, services = {}, spool = spooled(io.tmpfile()) }, Batch)
  local number, bad = 0, 0
  for raw in lines_of(path) do
    number = number + 1
    if number == 1 then refuse_utf16(raw) end
    -- Files that were joined with `cat` have a mark on later lines too.
    local line = raw:gsub(BYTE_ORDER_MARK, "")
    local problem = line:find("%S") and batch:add(number, line)
    if problem then
      bad = bad + 1
      console.say(("line %d: %s"):format(number, problem))
    end
  end
  if bad > 0 then error(("The input has %s."):format(console.count(bad, "bad line")), 0) end
  spooled(batch.spool:flush())
  return batch
end

return input
