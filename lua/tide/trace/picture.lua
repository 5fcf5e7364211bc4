---A recording as an SVG picture, with a lane for each phase and each thread of the pool.
local layout = require "tide.trace.layout"
local svg = require "tide.trace.svg"
local words = require "tide.trace.words"

local element = svg.element

local TOP, BAR, NARROWEST, TICKS = 62, 10, 3, 10

local STYLE = [[
text { font: 11px ui-monospace, Menlo, Consolas, monospace; fill: #1f2933 }
text { stroke: #fff; stroke-width: 3; paint-order: stroke }
.name { font-weight: bold } .scale { fill: #52606d; text-anchor: middle } .alarm { fill: #c21f1f; font-weight: bold }
.band { fill: #f3f5f8 } .grid { stroke: #d9dee5 } .ran { fill: #2563b8 } .pool { fill: #2f8f55 }
.wait { stroke: #9aa5b1; stroke-width: 1.5 } .queued { fill: #fff; stroke: #52606d }
.late { stroke: #d92d2d; stroke-width: 5 } .due { stroke: #d92d2d; stroke-dasharray: 3 3 }
.led { stroke: #2f8f55; stroke-dasharray: 2 2; fill: none }]]

local function text(x, y, content, class)
  return element("text", { "x", x, "y", y, class and "class", class }, svg.text(content))
end

local function line(class, x1, y1, x2, y2)
  return element("line", { "class", class, "x1", x1, "y1", y1, "x2", x2, "y2", y2 })
end

local function bar(class, left, right, y, tip)
  local width = math.max(right - left, NARROWEST)
  local attributes = { "class", class, "x", left, "y", y - BAR / 2, "width", width, "height", BAR }
  return element("rect", attributes, tip and element("title", {}, svg.text(tip)))
end

local function dot(x, y)
  return element("circle", { "class", "queued", "cx", x, "cy", y, "r", 3 })
end

---@return string
local function legend()
  return dot(124, 18) .. text(132, 22, "queued") .. line("wait", 196, 18, 220, 18) .. text(226, 22, "waiting")
    .. line("late", 296, 18, 320, 18) .. text(326, 22, "due, but kept waiting") .. bar("ran", 490, 514, 18)
    .. text(520, 22, "running on the loop") .. bar("pool", 672, 696, 18) .. text(702, 22, "running on a thread")
    .. line("led", 854, 18, 878, 18) .. text(884, 22, "led to")
end

---The smallest of 1, 2 and 5 times a power of ten that gives few enough ticks.
---@param span number
---@return number
local function step_for(span)
  local power = 10 ^ math.floor(math.log(span / TICKS, 10))
  for _, factor in ipairs({ 1, 2, 5 }) do
    if span / (factor * power) <= TICKS then return factor * power end
  end
  return 10 * power
end

---@param parts string[]
---@param placed tide.Layout
local function add_background(parts, placed)
  for index, lane in ipairs(placed.lanes) do
    if index % 2 == 1 then
      local attributes = { "class", "band", "y", lane.top, "width", layout.WIDTH, "height", lane.height }
      parts[#parts + 1] = element("rect", attributes)
    end
    parts[#parts + 1] = text(8, lane.top + 16, lane.name, "name")
  end
  local step = step_for(placed.to - placed.from)
  for count = math.ceil(placed.from / step), math.floor(placed.to / step) do
    local x = placed.x(count * step)
    parts[#parts + 1] = line("grid", x, TOP - 6, x, placed.bottom)
    parts[#parts + 1] = text(x, TOP - 10, ("%.10g ms"):format(count * step), "scale")
  end
end

---@param placed tide.Layout
---@param mark tide.Mark
---@return string
local function wait_shapes(placed, mark)
  local entry, x, y = mark.item --[[@as tide.TraceEntry]], placed.x, mark.y
  return line("wait", x(entry.queued), y, x(entry.began), y) .. (mark.label and dot(x(entry.queued), y) or "")
end

---@param placed tide.Layout
---@param mark tide.Mark
---@return string
local function entry_shapes(placed, mark)
  local entry, x, y = mark.item --[[@as tide.TraceEntry]], placed.x, mark.y
  local shapes = mark.late and line("late", x(entry.due), y, x(entry.began), y) or ""
  if mark.late and mark.label then
    shapes = shapes .. line("due", x(entry.due), TOP, x(entry.due), placed.bottom)
      .. text(x(entry.due) + 4, TOP + 12, "due", "alarm")
  end
  local tip = ("%s%s, ran %s"):format(words.entry(entry), entry.where and " at " .. entry.where or "",
    layout.duration(entry.ended - entry.began))
  return shapes .. bar("ran", x(entry.began), x(entry.ended), y, tip)
end

---@param placed tide.Layout
---@param mark tide.Mark
---@return string
local function job_shapes(placed, mark)
  local job, x = mark.item --[[@as tide.PoolJob]], placed.x
  local callback = mark.label and placed.marks[job.entry]
  local tip = words.subject(job) .. ", " .. layout.duration(job.ended - job.began)
  return (callback and line("led", x(job.ended), mark.y, x(callback.item.began), callback.y) or "")
    .. bar("pool", x(job.began), x(job.ended), mark.y, tip)
end

---@param recording tide.Recording
---@param placed tide.Layout
---@return string
local function footnote(recording, placed)
  local notes = { words.dropped(recording) }
  if placed.left_out > 0 then notes[#notes + 1] = ("the oldest %d callbacks are not drawn"):format(placed.left_out) end
  return text(8, placed.bottom + 16, table.concat(notes, "; "))
end

---@param recording tide.Recording
---@return string
return function(recording)
  local placed, bars, labels = layout.of(recording, TOP), {}, {}
  local height = placed.bottom + 24
  local parts = {
    element("style", {}, STYLE), element("rect", { "width", layout.WIDTH, "height", height, "fill", "#fff" }), legend(),
  }
  add_background(parts, placed)
  for _, lane in ipairs(placed.lanes) do
    for _, mark in ipairs(lane.marks) do
      if mark.item.queued then parts[#parts + 1] = wait_shapes(placed, mark) end
      bars[#bars + 1] = (mark.item.thread and job_shapes or entry_shapes)(placed, mark)
      labels[#labels + 1] = mark.label and text(mark.label_x, mark.y - 10, mark.label, mark.late and "alarm") or nil
    end
  end
  -- Where rows are shared, no line may cross a bar, nor a bar a label.
  table.move(bars, 1, #bars, #parts + 1, parts)
  table.move(labels, 1, #labels, #parts + 1, parts)
  parts[#parts + 1] = footnote(recording, placed)
  local box = ("0 0 %d %d"):format(layout.WIDTH, math.ceil(height))
  local attributes = { "xmlns", "http://www.w3.org/2000/svg", "width", layout.WIDTH, "height", height, "viewBox", box }
  return element("svg", attributes, "\n" .. table.concat(parts, "\n") .. "\n") .. "\n"
end
