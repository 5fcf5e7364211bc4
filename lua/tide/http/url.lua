---URLs. A URL may be a secret, so no message here quotes one; the error's `url` has it.
local core = require "tide.core"
local check = require "tide.internal.check"
local curl = require "tide.http.curl"
local query = require "tide.http.query"

local url = {}

---@class tide.Url
---@field scheme string
---@field host string in lower case; an IPv6 address has no brackets
---@field port integer?
---@field path string
---@field query string?
---@field fragment string?
---@field origin string

local DEFAULT_PORTS = { http = 80, https = 443 }
local SAFE_BYTES = "?-~#-;=!"
-- Each request's URL is checked, and one anchored match is much quicker than a search.
local ALL_SAFE, UNSAFE = "^[" .. SAFE_BYTES .. "]*$", "[^" .. SAFE_BYTES .. "]"

---@param text string
---@param problem string
local function refuse(text, problem)
  error(core.error("EINVAL", "bad URL: " .. problem, { url = text, retryable = false }))
end

---Escapes what cannot stand in a request's target, such as a blank. A host is left as it is.
---@param text string
---@return string
function url.escape(text)
  if text:find(ALL_SAFE) then return text end
  if text:find("[%z\r\n]") then refuse(text, "it contains a CR, an LF or a NUL") end
  local start = text:match("^[%w+.-]*:?//[^/?#]*") or ""
  return start .. query.escape(text:sub(#start + 1), UNSAFE)
end

---@param text string
---@return string rest
---@return string? fragment
local function split_fragment(text)
  local at = text:find("#", 1, true)
  return at and text:sub(1, at - 1) or text, at and text:sub(at + 1)
end

---@param base string
---@param reference string?
---@return table
local function pieces_of(base, reference)
  local pieces, problem = curl().parse_url(url.escape(base), reference and url.escape(reference))
  if not pieces then refuse(reference or base, problem:lower()) end
  return pieces --[[@as table]]
end

---@param text string
---@return tide.Url
function url.parse(text)
  check.argument("parse_url", 1, text, check.string)
  local rest, fragment = split_fragment(text)
  local pieces = pieces_of(rest)
  local scheme, host = pieces.scheme:lower(), (pieces.host or ""):lower()
  local port = pieces.port and math.tointeger(tonumber(pieces.port))
  return {
    scheme = scheme, host = host:match("^%[(.*)%]$") or host, port = port, path = pieces.path or "/",
    query = pieces.query, fragment = fragment,
    origin = scheme .. "://" .. host .. (port and port ~= DEFAULT_PORTS[scheme] and ":" .. port or ""),
  }
end

---Where a link on the page at `base` leads. One with another scheme, such as `mailto:`, comes back as it is.
---@param base string
---@param reference string
---@return string
function url.resolve(base, reference)
  check.argument("resolve_url", 1, base, check.string)
  check.argument("resolve_url", 2, reference, check.string)
  local scheme = reference:match("^(%a[%w+.-]*):")
  if scheme and not DEFAULT_PORTS[scheme:lower()] then return reference end
  local rest, fragment = split_fragment(reference)
  return pieces_of((split_fragment(base)), rest ~= "" and rest or nil).whole .. (fragment and "#" .. fragment or "")
end

---@param address string
---@param text string a query, which is added to any that is there
---@return string
function url.with_query(address, text)
  if text == "" then return address end
  address = split_fragment(address)
  return address .. (address:find("?", 1, true) and "&" or "?") .. text
end

return url
