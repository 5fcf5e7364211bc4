---Turns what went wrong in the loop into what busted reports, at the line of the spec.
local has_code = require "tide.internal.has_code"

local verdict = {}

---@class tide.Problem
---@field value any what to raise in busted
---@field traceback string?

---Whether busted made this value, for a failed assertion or for `pending`.
---@param value any
---@return boolean
function verdict.is_busteds(value)
  local metatable = getmetatable(value)
  return type(metatable) == "table" and (metatable.__type == "failure" or metatable.__type == "pending")
end

---Whether this error fails the test even if the spec catches it: a failed assertion, or the end of the test's time.
---@param value any
---@return boolean
function verdict.cannot_be_handled(value)
  if has_code(value, "EUNHANDLED") then return verdict.cannot_be_handled(value.cause) end
  return verdict.is_busteds(value) or has_code(value, "ETIMEDOUT") and value.overdue == true
end

---@param traceback string?
---@return string?
local function without_busted(traceback)
  if not traceback then return nil end
  return (traceback:gsub("\n\t[^\n]*[/\\]luassert[/\\][^\n]*", ""):gsub("\n\t[^\n]*[/\\]busted[/\\:][^\n]*", ""))
end

---@param value any
---@return string
local function text_of(value)
  local metatable = getmetatable(value)
  if type(value) ~= "table" or type(metatable) == "table" and metatable.__tostring then return tostring(value) end
  return require("pl.pretty").write(value)
end

---@param value any as it was raised
---@param traceback string?
---@return tide.Problem
function verdict.of(value, traceback)
  if has_code(value, "EUNHANDLED") then return verdict.of(value.cause, value.traceback) end
  traceback = without_busted(traceback)
  if verdict.is_busteds(value) then return { value = value, traceback = traceback } end
  local text, line = text_of(value), traceback and traceback:match("\n\t([^\n]-:%d+:)")
  if line and not text:find("^[^\n]-:%d+: ") then text = line .. " " .. text end
  return { value = text, traceback = traceback }
end

---@param work { kind: string, where: string }[]
---@return tide.Problem
function verdict.of_leftovers(work)
  local lines, counts = {}, {}
  for _, item in ipairs(work) do
    local line = item.kind .. " at " .. item.where
    if not counts[line] then lines[#lines + 1] = line end
    counts[line] = (counts[line] or 0) + 1
  end
  for index, line in ipairs(lines) do
    if counts[line] > 1 then lines[index] = ("%s (%d of them)"):format(line, counts[line]) end
  end
  local text = ("%s: the test left work running:\n\t%s"):format(work[1].where, table.concat(lines, "\n\t"))
  return { value = setmetatable({}, { __type = "failure", __tostring = function() return text end }) }
end

---Points one of busted's traces at the problem, rather than at the place where it was raised again.
---@param trace table
---@param problem tide.Problem
function verdict.locate(trace, problem)
  local file, line = tostring(problem.value):match("^([^\n]-):(%d+): ")
  if file then trace.short_src, trace.source, trace.currentline = file, "@" .. file, tonumber(line) end
  trace.traceback = "\n" .. (problem.traceback or "")
end

return verdict
