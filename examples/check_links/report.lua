-- Says what a crawl has found.
local json = require "tide.json"

local report = {}

---@class Findings
---@field checked integer
---@field broken { url: string, reason: string, pages: string[] }[]

---@param target Target
---@return string? reason why it is broken, there or at the end of its redirects
local function reason_of(target)
  local last, passed = target, {}
  while last.next do
    if passed[last] then return "redirect loop" end
    passed[last], last = true, last.next
  end
  if last == target or not last.reason then return last.reason end
  return ("%s, after a redirect to %s"):format(last.reason, last.url)
end

---@param crawl Crawl
---@return Findings
function report.findings(crawl)
  local checked, broken = 0, json.array()
  for url, target in pairs(crawl.targets) do
    if target.is_checked then checked = checked + 1 end
    local reason = (target.pages[1] or target == crawl.start) and reason_of(target)
    if reason then
      table.sort(target.pages)
      broken[#broken + 1] = { url = url, reason = reason, pages = json.array(target.pages) }
    end
  end
  table.sort(broken, function(a, b) return a.url < b.url end)
  return { checked = checked, broken = broken }
end

---@param findings Findings
function report.print_json(findings)
  print(json.encode(findings, { indent = 2, sort_keys = true }))
end

---@param findings Findings
function report.print_text(findings)
  for _, link in ipairs(findings.broken) do
    print(("%s: %s"):format(link.url, link.reason))
    for _, page in ipairs(link.pages) do
      print("  on " .. page)
    end
  end
end

---@param count integer
---@param noun string
---@return string
local function counted(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---@param findings Findings
---@param page_count integer
---@param ms number
---@return string
function report.summary(findings, page_count, ms)
  return ("%s checked, %s read, %d broken, in %.1f s"):format(
    counted(findings.checked, "URL"), counted(page_count, "page"), #findings.broken, ms / 1000)
end

return report
