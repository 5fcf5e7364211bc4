-- Asks a server about one URL. It uses GET, since many servers answer HEAD wrongly, and hangs up once it knows enough.
local tide, http, jobs = require "tide", require "tide.http", require "tide.jobs"
local address = require "check_links.address"

-- Past this size a file of the site is read on only if it is a page.
local SMALL = 512 << 10
local MAX_PAGE = 64 << 20
local MAX_RETRY_AFTER_MS = 60000
local ENOUGH = {}

---@class Answer
---@field reason string? why the URL is broken
---@field location string? where it redirects to
---@field html string?

---@param response tide.Response
---@return boolean
local function is_html(response)
  local media_type = (response.headers["content-type"] or ""):lower():match("^[^%s;,]*")
  return media_type == "text/html" or media_type == "application/xhtml+xml"
end

---For a body that is still coming in, whose headers the client gives only at its end.
---@param client tide.HttpClient
---@param url string
---@param first_piece string
---@return boolean
local function is_page(client, url, first_piece)
  local ok, response = tide.try(client.head, url)
  if ok then return is_html(response) end
  return first_piece:find("^[%s\239\187\191]*<") ~= nil
end

---@param client tide.HttpClient
---@param url string
---@param wants_html boolean
---@return Answer
local function attempt(client, url, wants_html)
  local pieces, size = {}, 0
  local function keep(piece)
    if not wants_html then error(ENOUGH) end
    pieces[#pieces + 1], size = piece, size + #piece
    if size > SMALL and size - #piece <= SMALL and not is_page(client, url, pieces[1]) then error(ENOUGH) end
  end
  local ok, result = tide.try(client.get, url, { output = keep })
  if ok and result.status >= 300 then
    local location = result.headers.location
    return location and { location = location } or { reason = "HTTP " .. result.status }
  end
  if ok then return { html = is_html(result) and table.concat(pieces) or nil } end
  if result == ENOUGH then return {} end
  -- A slow download, or a stream with no end, is no broken link.
  if size > 0 and result.code == "ETIMEDOUT" and not is_page(client, url, pieces[1]) then return {} end
  -- The client repeats nothing that has reached an output, but these pieces are thrown away.
  if result.code == "ETIMEDOUT" or result.code == "ECONNRESET" then result.retryable = true end
  error(result, 0)
end

---@param settings { timeout: number, retries: integer }
---@return fun(url: string, origin: string, wants_html: boolean): Answer
return function(settings)
  local client = http.client {
    timeout = settings.timeout, redirects = 0, max_body = MAX_PAGE, connections = math.maxinteger,
    headers = { ["user-agent"] = "check_links (tide)", accept = "text/html,*/*;q=0.8" },
  }
  local policies = {}
  return function(url, origin, wants_html)
    -- The limiter is there for its pause: a 429 holds off every request to that origin.
    policies[origin] = policies[origin] or {
      attempts = settings.retries + 1, max_retry_after = MAX_RETRY_AFTER_MS, limiter = jobs.rate_limit(1000, 1),
    }
    local ok, result = tide.try(jobs.retry, policies[origin], function() return attempt(client, url, wants_html) end)
    if ok then return result end
    if type(result) ~= "table" then error(result, 0) end
    return { reason = result.code == "EHTTP" and "HTTP " .. result.status or address.printable(result.message) }
  end
end
