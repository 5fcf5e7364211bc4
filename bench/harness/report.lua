-- Prints the results as they come, as Markdown tables.
local measure = require "bench.harness.measure"

local Report = {}
Report.__index = Report

local NAME_WIDTH, UNIT_WIDTH, FIGURE_WIDTH = 46, 8, 9

function Report.new(runs)
  print(("Medians of %d; ns are per operation. A ratio above 1 means that tide is ahead."):format(runs))
  return setmetatable({ rows = 0, targets = 0, met = 0, failures = {} }, Report)
end

local function print_line(name, unit, figures, verdict)
  local cells = { ("%-" .. NAME_WIDTH .. "s"):format(name), ("%-" .. UNIT_WIDTH .. "s"):format(unit) }
  for _, figure in ipairs(figures) do
    cells[#cells + 1] = ("%" .. FIGURE_WIDTH .. "s"):format(figure)
  end
  print(("| %s | %s |"):format(table.concat(cells, " | "), verdict))
  io.stdout:flush()
end

---Begins a table, unless the last one has the same columns.
function Report:set_columns(contenders)
  local names, rules, notes = {}, {}, {}
  for _, contender in ipairs(contenders) do
    notes[#notes + 1] = ("%s: %s"):format(contender.name, contender.version or "left out, " .. contender.absent)
    if not contender.absent then
      names[#names + 1] = contender.name
      rules[#rules + 1] = ("-"):rep(FIGURE_WIDTH - 1) .. ":"
    end
  end
  local caption = table.concat(notes, "; ")
  if caption ~= self.caption then
    self.caption, self.names = caption, names
    print("\n" .. caption .. "\n")
    print_line("Workload", "Unit", names, "Ratio and target")
    print_line(("-"):rep(NAME_WIDTH), ("-"):rep(UNIT_WIDTH), rules, "---")
  end
end

local function format_figure(figure)
  if figure < 100 then
    return ("%.1f"):format(figure)
  end
  return (("%.0f"):format(figure):reverse():gsub("%d%d%d", "%0,"):reverse():gsub("^,", ""))
end

-- How many times better the first contender is than the best of `peers`, and which one that is.
function Report:least_ratio(row, medians, peers)
  local ours, least, best = medians[self.names[1]], nil, nil
  for _, peer in ipairs(ours and peers or {}) do
    local theirs = medians[peer]
    local ratio = theirs and (measure.units[row.unit or "ns"].more_is_better and ours / theirs or theirs / ours)
    if ratio and ratio < (least or math.huge) then
      least, best = ratio, peer
    end
  end
  return least, best
end

function Report:judge(row, medians, target)
  local wanted = target[1]
  local ratio, peer = self:least_ratio(row, medians, { table.unpack(target[2] and target or self.names, 2) })
  if not wanted then
    return ratio and ("%.2fx %s"):format(ratio, peer)
  end
  local goal = ("%gx %s"):format(wanted, target[2] and table.concat(target, "/", 2) or "the best")
  if not ratio then
    return goal .. ": not measured"
  end
  self.targets = self.targets + 1
  self.met = self.met + (ratio >= wanted and 1 or 0)
  return ("%.2fx %s (%s: %s)"):format(ratio, peer, goal, ratio >= wanted and "met" or "SHORT")
end

function Report:add(row, medians, failures)
  local figures, verdicts = {}, {}
  for i, name in ipairs(self.names) do
    figures[i] = failures[name] and "failed" or medians[name] and format_figure(medians[name]) or ""
    if failures[name] then
      table.insert(self.failures, ("%s failed at '%s':\n%s"):format(name, row.name, failures[name]))
    end
  end
  for _, target in ipairs(row.targets or { {} }) do
    verdicts[#verdicts + 1] = self:judge(row, medians, target)
  end
  self.rows = self.rows + 1
  print_line(row.name, row.unit or "ns", figures, table.concat(verdicts, "; "))
end

---Gives whether every workload ran and did its work. A target that is not met is no failure.
function Report:finish()
  print(self.rows == 0 and "\nNo row matches ONLY." or ("\n%d of %d targets met."):format(self.met, self.targets))
  for _, failure in ipairs(self.failures) do
    io.stderr:write("\n", failure, "\n")
  end
  return self.rows > 0 and #self.failures == 0
end

return Report
