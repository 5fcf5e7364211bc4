-- Standard output and standard error. They go through tide's streams, so a reader that has gone, as `tee` has after
-- Ctrl-C, is an error and not a signal that ends the sends in flight.
local tide, fs, process = require "tide", require "tide.fs", require "tide.process"

local console = {}

local LINES_PER_WRITE = 512

local has_stat, stderr = pcall(fs.stat, "/dev/stderr")
-- On a terminal, the progress bar may be on the current line.
local CLEAR = has_stat and stderr.type == "char" and os.getenv("TERM") ~= "dumb" and "\r\27[K" or ""

---Keeps text from a file or a server from breaking a line or steering the terminal.
---@param text string
---@return string
function console.one_line(text)
  return (text:gsub("%c", " "):gsub("\194[\128-\159]", " "))
end

---@param err any
---@return string
function console.reason(err)
  return type(err) == "table" and err.message or tostring(err)
end

---@param count integer
---@param noun string
---@param plural string?
---@return string
function console.count(count, noun, plural)
  return count .. " " .. (count == 1 and noun or plural or noun .. "s")
end

---Writes a line on standard error, even from a cancelled task.
---@param text string
function console.say(text)
  pcall(tide.shield, process.stderr.write, process.stderr, CLEAR .. console.one_line(text) .. "\n")
end

---@class notify.Output
---@field lines string[] not yet written
local Output = {}
Output.__index = Output

function Output:flush()
  local lines = self.lines
  self.lines = {}
  if #lines > 0 then process.stdout:write(table.concat(lines, "\n"), "\n") end
end

Output.__close = Output.flush

---@param text string
function Output:line(text)
  table.insert(self.lines, text)
  if #self.lines == LINES_PER_WRITE then self:flush() end
end

---@return notify.Output output for many lines of standard output; closing it writes the last
function console.output()
  return setmetatable({ lines = {} }, Output)
end

return console
