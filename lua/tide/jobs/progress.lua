---A progress bar on stderr. All its times are real ones.
local tide = require "tide"
local core = require "tide.core"
local follow = require "tide.jobs.follow"

local REDRAW_MS = 100
local MIN_BAR, MAX_BAR = 5, 40

-- Two bars would fight over one line.
local is_shown = false

---@class tide.Progress
---@field total integer? unknown for an iterator
---@field done integer
---@field began_at number
---@field drawn_at number
---@field timer tide.Timer?
local Progress = {}
Progress.__index = Progress

---@param seconds number
---@return string
local function clock_text(seconds)
  local whole = math.floor(seconds + 0.5)
  if whole < 3600 then return ("%d:%02d"):format(whole // 60, whole % 60) end
  return ("%d:%02d:%02d"):format(whole // 3600, whole // 60 % 60, whole % 60)
end

---@param is_last boolean?
---@return string
function Progress:figures(is_last)
  local done, total, seconds = self.done, self.total, (core.real_now() - self.began_at) / 1000
  local rate = done > 0 and done / seconds or 0
  local speed = (rate < 100 and "%.1f/s" or "%.0f/s"):format(rate)
  if not total then return ("%d done  %s  %s"):format(done, speed, clock_text(seconds)) end
  local time = is_last and "in " .. clock_text(seconds)
    or (done > 0 and clock_text((total - done) / rate) or "-:--") .. " left"
  return ("%d/%d  %d%%  %s  %s"):format(done, total, total > 0 and 100 * done // total or 100, speed, time)
end

---@param columns integer
---@param is_last boolean?
---@return string
function Progress:line(columns, is_last)
  local figures, total = self:figures(is_last), self.total
  local room = math.min(columns - #figures - #"[] ", MAX_BAR)
  if not total or room < MIN_BAR then return figures:sub(1, columns) end
  local filled = total > 0 and room * self.done // total or room
  return ("[%s%s] %s"):format(("#"):rep(filled), ("-"):rep(room - filled), figures)
end

---The width is read each time, since the window may be resized. Writing in the last column would wrap on some.
---@param is_last boolean?
function Progress:draw(is_last)
  self.drawn_at = core.real_now()
  local columns = core.terminal_width()
  if columns then io.stderr:write("\r" .. self:line(columns - 1, is_last) .. "\27[K" .. (is_last and "\n" or "")) end
end

function Progress:draw_if_due()
  if core.real_now() - self.drawn_at >= REDRAW_MS then self:draw() end
end

---Keeps the line fresh while no job ends. A virtual clock would jump from tick to tick, so there it has none.
function Progress:tick()
  if core.clock.settings() then
    self.timer:cancel()
  else
    self:draw_if_due()
  end
end

---@param fn function
---@return fun(item: any, index: integer): any job that moves the bar on when it has succeeded
function Progress:counting(fn)
  return function(item, index)
    local result = follow(fn(item, index))
    self.done = self.done + 1
    self:draw_if_due()
    return result
  end
end

---Leaves the last figures on a line of their own.
function Progress:close()
  is_shown = false
  if self.timer then self.timer:cancel() end
  self:draw(true)
end

Progress.__close = Progress.close

---@param total integer?
---@return tide.Progress? bar nil if there is nowhere to draw one
function Progress.open(total)
  if is_shown or not core.terminal_width() or os.getenv("TERM") == "dumb" then return nil end
  local bar = setmetatable({ total = total, done = 0, began_at = core.real_now() }, Progress)
  bar:draw()
  if not core.clock.settings() then
    bar.timer = tide.set_interval(REDRAW_MS, bar.tick, bar)
    bar.timer:unref()
  end
  is_shown = true
  return bar
end

return Progress
