-- Keeps track of what became of each line, and tells the user.
local tide = require "tide"
local console = require "notify.console"

local SOME_UNSENT, SOME_UNKNOWN = 1, 3
local MOST_RANGES = 20

---@class notify.Report
---@field batch notify.Batch
---@field counts table<notify.Fate, integer>
---@field spent table<integer, integer> one bit for each line, set if it must not be sent again
---@field began_at number
local Report = {}
Report.__index = Report

---@param batch notify.Batch
---@return notify.Report
function Report.new(batch)
  local counts = { delivered = 0, unknown = 0, unsent = batch.count }
  return setmetatable({ batch = batch, counts = counts, spent = {}, began_at = tide.now() }, Report)
end

---A line is unsent until it is recorded as something else.
---@param entry notify.Entry
---@param fate notify.Fate
---@param failure notify.Failure|string?
function Report:record(entry, fate, failure)
  local number, counts = entry.number, self.counts
  if fate ~= "unsent" then
    counts[fate], counts.unsent = counts[fate] + 1, counts.unsent - 1
    self.spent[number // 64] = (self.spent[number // 64] or 0) | 1 << number % 64
  end
  if fate == "unknown" then
    -- The line itself is shown, since it is not among the unsent and may have come from a pipe.
    console.say(("line %d: may have been delivered: %s: %s"):format(number, console.reason(failure), entry.line))
  elseif failure then
    console.say(("line %d: not sent: %s"):format(number, console.reason(failure)))
  end
end

---@param entry notify.Entry
---@return boolean
function Report:is_unsent(entry)
  return (self.spent[entry.number // 64] or 0) & 1 << entry.number % 64 == 0
end

function Report:write_unsent()
  local out <close> = console.output()
  for entry in self.batch:entries() do
    if self:is_unsent(entry) then out:line(entry.line) end
  end
end

---@param limit number the most ranges to give
---@return string numbers such as "3, 7-12"
function Report:unsent_ranges(limit)
  local ranges, first = {}, nil
  for entry in self.batch:entries() do
    if not self:is_unsent(entry) then
      first = nil
    elseif first then
      ranges[#ranges] = first .. "-" .. entry.number
    elseif #ranges == limit then
      return table.concat(ranges, ", ") .. " and more"
    else
      first, ranges[#ranges + 1] = entry.number, tostring(entry.number)
    end
  end
  return table.concat(ranges, ", ")
end

function Report:list_unsent()
  local ok, err = tide.try(self.write_unsent, self)
  if not ok then console.say("The unsent lines could not be written: " .. console.reason(err)) end
  local noun = self.counts.unsent == 1 and "line" or "lines"
  console.say(("Not sent: %s %s."):format(noun, self:unsent_ranges(ok and MOST_RANGES or math.huge)))
end

---Writes the unsent lines on standard output, and the summary on standard error.
---@param retries integer
---@return integer status
function Report:finish(retries)
  local counts, seconds = self.counts, (tide.now() - self.began_at) / 1000
  if counts.unsent > 0 then self:list_unsent() end
  console.say(("%d delivered, %d not sent, %d unknown, with %s in %.1f s."):format(
    counts.delivered, counts.unsent, counts.unknown, console.count(retries, "retry", "retries"), seconds))
  return counts.unknown > 0 and SOME_UNKNOWN or counts.unsent > 0 and SOME_UNSENT or 0
end

return Report
