-- Visits each URL of a site once. A redirect is one more edge of the graph, so its target is not fetched twice either.
local jobs = require "tide.jobs"
local address = require "check_links.address"
local links_of = require "check_links.links"
local new_fetch = require "check_links.fetch"

local MAX_REDIRECTS = 20

---@class Target
---@field url string
---@field origin string?
---@field pages string[] those that link to it
---@field redirects integer how many led to it
---@field is_start boolean?
---@field is_checked boolean?
---@field reason string?
---@field next Target? where it redirects to

---@class Crawl
---@field targets table<string, Target>
---@field page_count integer
local Crawl = {}
Crawl.__index = Crawl

---Queues the URL if it is new.
---@param url string?
---@param origin string?
---@param redirects integer
---@return Target|false target false if it is not to be checked
function Crawl:reach(url, origin, redirects)
  if not url or self.settings.skip_external and origin and origin ~= self.origin then return false end
  if not self.targets[url] then
    self.targets[url] = { url = url, origin = origin, pages = {}, redirects = redirects }
    self.queue:push(self.targets[url])
  end
  return self.targets[url]
end

---The pages of a folder share most of their links, which are therefore resolved once for the folder.
---@param base string
---@return fun(link: string): Target|false
function Crawl:resolver(base)
  local folder = base:match("^[^?]*/")
  local known = self.folders[folder] or {}
  self.folders[folder] = known
  return function(link)
    if known[link] ~= nil then return known[link] end
    local url, origin = address.resolve(base, link)
    local target = self:reach(url, origin, 0)
    if link:find("^[\0- ]*[^\0- ?]") then known[link] = target end
    return target
  end
end

---@param page string
---@param html string
function Crawl:read(page, html)
  local links, written_base = links_of(html)
  local base, is_valid = address.resolve(page, written_base or "")
  local resolve = self:resolver(is_valid and base or page)
  for _, link in ipairs(links) do
    local target = resolve(link)
    if target and target.pages[#target.pages] ~= page then target.pages[#target.pages + 1] = page end
  end
  self.page_count = self.page_count + 1
end

---The site is where the start leads, which may be from http to https, or to "www".
---@param target Target
---@param location string
function Crawl:follow(target, location)
  if target.redirects == MAX_REDIRECTS then
    target.reason = "too many redirects"
    return
  end
  local url, origin = address.resolve(target.url, location)
  if target.is_start and origin then self.origin = origin end
  target.next = self:reach(url, origin, target.redirects + 1) or nil
  if target.next then target.next.is_start = target.is_start end
end

---@param target Target
function Crawl:check(target)
  local answer = target.origin and self.fetch(target.url, target.origin, target.origin == self.origin)
    or { reason = "malformed URL" }
  target.is_checked, target.reason = true, answer.reason
  if answer.location then self:follow(target, answer.location) end
  if answer.html then self:read(target.url, answer.html) end
end

---Waits. If it is cancelled, `targets` keeps what is known so far.
---@param url string
---@param origin string
function Crawl:run(url, origin)
  local options = { concurrency = self.settings.concurrency, progress = true }
  local queue <close> = jobs.worklist(options, function(target) self:check(target) end)
  self.queue, self.origin = queue, origin
  self.start = self:reach(url, origin, 0)
  self.start.is_start = true
  queue:join()
end

---@param settings { concurrency: integer, timeout: number, retries: integer, skip_external: boolean? }
---@return Crawl
return function(settings)
  local crawl = { settings = settings, fetch = new_fetch(settings), targets = {}, folders = {}, page_count = 0 }
  return setmetatable(crawl, Crawl)
end
