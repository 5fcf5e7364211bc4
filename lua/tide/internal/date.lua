---Dates as mail and HTTP write them. The names are spelled out here, since `os.date` would give those of the locale.
local DAYS = { "Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat" }
local MONTHS = { "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec" }

---@param seconds number since 1970, with no fraction
---@param zone "GMT"|"+0000" the protocol's name for UTC
---@return string
return function(seconds, zone)
  local utc = os.date("!*t", seconds) --[[@as osdate]]
  return ("%s, %02d %s %d %02d:%02d:%02d %s"):format(
    DAYS[utc.wday], utc.day, MONTHS[utc.month], utc.year, utc.hour, utc.min, utc.sec, zone)
end
