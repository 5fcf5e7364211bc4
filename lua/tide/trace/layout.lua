---Where things go in the picture: time runs to the right, and each lane has as many rows as it needs, up to a limit.
local words = require "tide.trace.words"

local layout = { LEFT = 120, RIGHT = 1080, WIDTH = 1100, ROW = 32, CHARACTER = 6.7 }

-- More than this would make a file that no browser opens quickly.
local DRAWN_LIMIT = 5000
-- In a longer run the timer that was most late gets a label, and up to this many that held the loop longest.
local LABELLED_LIMIT, LABELS_IN_LONG_RUN = 30, 5
local ROW_LIMIT, BARE_ROW, GAP = 12, 9, 10
-- A timer is always a little late, since the loop sleeps in whole milliseconds.
local LATE_MS = 1.5

---One entry or pool job, placed.
---@class tide.Mark
---@field item tide.TraceEntry|tide.PoolJob
---@field label string?
---@field label_x number?
---@field late number? by how many ms
---@field y number of its middle

---@class tide.PictureLane
---@field name string
---@field marks tide.Mark[]
---@field top number
---@field height number

---@param ms number
---@return string
function layout.duration(ms)
  return (ms >= 100 and "%.0f ms" or ms >= 1 and "%.1f ms" or "%.2f ms"):format(ms)
end

---The same with no folders in its label.
---@param item tide.TraceEntry|tide.PoolJob
---@return any item
local function shortened(item)
  return setmetatable({ label = item.label and item.label:match("[^/]+/*$") }, { __index = item })
end

---@param entry tide.TraceEntry
---@return string
local function name_of(entry)
  return words.entry(shortened(entry)) .. (entry.where and " (" .. entry.where:match("[^/]*$") .. ")" or "")
end

---@param entry tide.TraceEntry
---@return number? ms nil unless it is a timer, and late
local function lateness(entry)
  return entry.due and entry.began - entry.due > LATE_MS and entry.began - entry.due or nil
end

---What ran for most of the time between a timer's due time and its call.
---@param entries tide.TraceEntry[]
---@param index integer
---@return tide.TraceEntry?
local function culprit(entries, index)
  local due, worst, longest = entries[index].due, nil, (entries[index].began - entries[index].due) / 2
  for earlier = index - 1, 1, -1 do
    local entry = entries[earlier]
    local overlap = entry.ended - math.max(entry.began, due)
    if overlap <= 0 then break end
    if overlap > longest then worst, longest = entry, overlap end
  end
  return worst
end

---@param entries tide.TraceEntry[]
---@param index integer
---@return string
local function label_of(entries, index)
  local entry = entries[index]
  local label = name_of(entry) .. ", ran " .. layout.duration(entry.ended - entry.began)
  if not lateness(entry) then return label end
  local blocker = culprit(entries, index)
  return ("%s: %s late%s"):format(name_of(entry), layout.duration(entry.began - entry.due),
    blocker and ", because " .. name_of(blocker) .. " held the loop" or "")
end

---@param entries tide.TraceEntry[]
---@return table<tide.TraceEntry, boolean>
local function worth_a_label(entries)
  local sorted, chosen = table.move(entries, 1, #entries, 1, {}), {}
  table.sort(sorted, function(a, b) return a.ended - a.began > b.ended - b.began end)
  local latest
  for rank, entry in ipairs(sorted) do
    local is_long = entry.ended - entry.began >= (sorted[1].ended - sorted[1].began) / 10
    chosen[entry] = #entries <= LABELLED_LIMIT or rank <= LABELS_IN_LONG_RUN and is_long
    if (lateness(entry) or 0) > (latest and lateness(latest) or 0) then latest = entry end
  end
  if latest then chosen[latest] = true end
  return chosen
end

---The script's moments before its first piece of work would only squeeze the rest.
---@param recording tide.Recording
---@return tide.TraceEntry[] entries
---@return number from
---@return number to
local function drawn_part(recording)
  local all = recording.entries
  local entries = table.move(all, math.max(#all - DRAWN_LIMIT + 1, 1), #all, 1, {})
  if not entries[1] then return entries, 0, 1 end
  local first, to = entries[1], entries[#entries].ended
  local from = first.kind == "script" and first.queues[1] and first.queues[1].queued or first.began
  local margin = math.max((to - from) / 50, 0.001)
  return entries, math.max(from - margin, 0), to + margin
end

---Gives each mark the first row in which it overlaps nothing, or else the one that is free soonest.
---@param lane tide.PictureLane
---@param x fun(time: number): number
local function pack(lane, x)
  local ends, rows, is_labelled = {}, {}, {}
  for index, mark in ipairs(lane.marks) do
    local left, right = x(mark.item.queued or mark.item.began), x(mark.item.ended)
    if mark.label then
      local width = utf8.len(mark.label) * layout.CHARACTER
      local wanted = mark.late and right - width or x(mark.item.began)
      mark.label_x = math.max(layout.LEFT, math.min(wanted, layout.RIGHT - width))
      left, right = math.min(left, mark.label_x), math.max(right, mark.label_x + width) + GAP
    end
    local row, soonest = 1, 1
    while ends[row] and ends[row] > left do
      row, soonest = row + 1, ends[row] < ends[soonest] and row or soonest
    end
    if row > ROW_LIMIT and not mark.label then row = soonest end
    rows[index], ends[row], is_labelled[row] = row, math.max(ends[row] or 0, right), is_labelled[row] or mark.label
  end
  local bottoms = { [0] = lane.top + 4 }
  for row = 1, #ends do
    bottoms[row] = bottoms[row - 1] + (is_labelled[row] and layout.ROW or BARE_ROW)
  end
  for index, mark in ipairs(lane.marks) do
    mark.y = bottoms[rows[index]] - 5
  end
  lane.height = math.max(bottoms[#ends] + 8 - lane.top, 24)
end

---@param recording tide.Recording
---@return tide.PictureLane[] in_order
---@return table<string|integer, tide.PictureLane> by_key a phase, or the number of a thread
local function empty_lanes(recording)
  local in_order, by_key = {}, {}
  for _, phase in ipairs(words.PHASES) do
    by_key[phase] = { name = phase == "main" and "main script" or phase, marks = {} }
    in_order[#in_order + 1] = by_key[phase]
  end
  for thread = 1, recording.threads do
    by_key[thread] = { name = words.thread(thread), marks = {} }
    in_order[#in_order + 1] = by_key[thread]
  end
  return in_order, by_key
end

---@class tide.Layout
---@field lanes tide.PictureLane[]
---@field marks table<table, tide.Mark> by their items
---@field from number
---@field to number
---@field x fun(time: number): number
---@field bottom number
---@field left_out integer how many entries are not drawn

---@param recording tide.Recording
---@param top number
---@return tide.Layout
function layout.of(recording, top)
  local entries, from, to = drawn_part(recording)
  local lanes, by_key = empty_lanes(recording)
  local labelled, marks = worth_a_label(entries), {}
  local function x(time)
    return layout.LEFT + math.max(time - from, 0) / (to - from) * (layout.RIGHT - layout.LEFT)
  end
  for index, entry in ipairs(entries) do
    marks[entry] = { item = entry, label = labelled[entry] and label_of(entries, index) or nil, late = lateness(entry) }
    table.insert(by_key[entry.phase].marks, marks[entry])
  end
  for _, job in ipairs(recording.pool_jobs) do
    if job.began >= from and job.ended <= to then
      marks[job] = { item = job, label = labelled[job.entry] and words.subject(shortened(job)) or nil }
      table.insert(by_key[job.thread].marks, marks[job])
    end
  end
  for _, lane in ipairs(lanes) do
    lane.top = top
    pack(lane, x)
    top = top + lane.height
  end
  local left_out = math.max(#recording.entries - DRAWN_LIMIT, 0)
  return { lanes = lanes, marks = marks, from = from, to = to, x = x, bottom = top, left_out = left_out }
end

return layout
