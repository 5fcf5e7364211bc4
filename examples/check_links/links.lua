-- Lists the links of a page, as they are written.
local each_css_link = require "check_links.css"
local each_tag = require "check_links.tags"

local HREF, SRC, BACKGROUND, MEDIA = { "href" }, { "src" }, { "background" }, { "src", "poster" }
local URL_ATTRIBUTES = {
  a = HREF, area = HREF, link = HREF,
  bgsound = SRC, fig = SRC, frame = SRC, iframe = SRC, input = SRC, layer = SRC, overlay = SRC, script = SRC,
  source = SRC, track = SRC,
  body = BACKGROUND, table = BACKGROUND, td = BACKGROUND, th = BACKGROUND,
  audio = MEDIA, video = MEDIA,
  applet = { "code" }, embed = { "href", "src" }, img = { "href", "lowsrc", "src" }, object = { "data" },
}
local WANTED = { content = true, ["http-equiv"] = true, rel = true, srcset = true, style = true }
for _, names in pairs(URL_ATTRIBUTES) do
  for _, name in ipairs(names) do
    WANTED[name] = true
  end
end
-- These name a host to connect to early, and no page.
local HINTS = { preconnect = true, ["dns-prefetch"] = true }

---A URL may hold commas, so only one at its end, or after its size, parts it from the next.
---@param srcset string
---@param add fun(link: string)
local function each_source(srcset, add)
  local at = srcset:find("[^%s,]")
  while at do
    local link, after = srcset:match("^(%S+)()", at)
    add(link:match("^.*[^,]"))
    if link:sub(-1) ~= "," then after = srcset:match("^[^,]*()", after) end
    at = srcset:find("[^%s,]", after)
  end
end

---@param content string as in "5; url=next.html"
---@return string?
local function refresh_target(content)
  local target = content:sub(content:match("^%s*[%d.]*[%s;,]*()"))
  target = target:match("^[uU][rR][lL]%s*=%s*(.*)") or target
  return target:match("^'([^']*)") or target:match('^"([^"]*)') or target
end

---@param html string
---@return string[] links each once, without its fragment
---@return string? base
return function(html)
  local links, seen, base = {}, { [""] = true }, nil
  local function add(link)
    link = link:match("^[^#]*")
    if not seen[link] then seen[link], links[#links + 1] = true, link end
  end
  each_tag(html, WANTED, function(name, attributes, text)
    local names = URL_ATTRIBUTES[name]
    if name == "link" and HINTS[(attributes.rel or ""):lower():match("%S+")] then return end
    for index = 1, names and #names or 0 do
      if attributes[names[index]] then add(attributes[names[index]]) end
    end
    if attributes.style then each_css_link(attributes.style, add) end
    if attributes.srcset and (name == "img" or name == "source") then each_source(attributes.srcset, add) end
    if name == "style" then each_css_link(text, add) end
    if name == "base" then base = base or attributes.href end
    if name == "meta" and (attributes["http-equiv"] or ""):lower() == "refresh" then
      add(refresh_target(attributes.content or ""))
    end
  end)
  return links, base
end
