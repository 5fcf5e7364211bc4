---The parts of a message (RFC 2045 and 2046). A part is its headers, a blank line and its body, all in 7-bit ASCII.
local header = require "tide.mail.header"
local crypto = require "tide.internal.part"("crypto", "mail", "libssl-dev")()

local mime = {}

---In pieces, so that a large attachment is not copied again at each level.
---@alias tide.MimePart string[]

local LONGEST_LINE = 998

local TYPES = {
  csv = "text/csv", gif = "image/gif", gz = "application/gzip", htm = "text/html", html = "text/html",
  ics = "text/calendar", jpeg = "image/jpeg", jpg = "image/jpeg", json = "application/json", log = "text/plain",
  md = "text/markdown", pdf = "application/pdf", png = "image/png", svg = "image/svg+xml", txt = "text/plain",
  webp = "image/webp", xml = "application/xml", zip = "application/zip",
}

---@return string
function mime.unique_text()
  return ("%016x%016x"):format(string.unpack("jj", crypto.random(16)))
end

---@param headers string
---@param bytes string
---@return tide.MimePart
local function encoded_part(headers, bytes)
  return { headers .. "Content-Transfer-Encoding: base64\r\n\r\n", crypto.base64(bytes, "\r\n") }
end

---@param text string with CRLF between lines
---@return boolean
local function is_7bit(text)
  if utf8.len(text) ~= #text or text:find("\0", 1, true) then return false end
  local start = 1
  while #text - start >= LONGEST_LINE do
    local stop = text:find("\r", start, true)
    if not stop or stop - start > LONGEST_LINE then return false end
    start = stop + 2
  end
  return true
end

---A plain search is many times faster than `gsub`, which tries its pattern at every byte.
---@param text string
---@param old string
---@param new string
---@return string
function mime.replace(text, old, new)
  if not text:find(old, 1, true) then return text end
  local pieces, start = {}, 1
  repeat
    local first = text:find(old, start, true) or #text + 1
    pieces[#pieces + 1], start = text:sub(start, first - 1), first + #old
  until first > #text
  return table.concat(pieces, new)
end

---@param text string
---@return string
local function with_crlf(text)
  if text:find("\r", 1, true) then text = mime.replace(mime.replace(text, "\r\n", "\n"), "\r", "\n") end
  return mime.replace(text, "\n", "\r\n")
end

---@param subtype "plain"|"html"
---@param text string
---@return tide.MimePart
function mime.text(subtype, text)
  local headers = "Content-Type: text/" .. subtype .. "; charset=utf-8\r\n"
  text = with_crlf(text)
  if not is_7bit(text) then return encoded_part(headers, text) end
  return { headers .. "Content-Transfer-Encoding: 7bit\r\n\r\n", text }
end

---@param filename string
---@param content string
---@return string
local function guess_type(filename, content)
  local content_type = TYPES[(filename:match("%.([^.]*)$") or ""):lower()] or "application/octet-stream"
  return content_type:find("^text/") and utf8.len(content) and content_type .. "; charset=utf-8" or content_type
end

---@param filename string
---@param content string
---@param content_type string?
---@return tide.MimePart
function mime.attachment(filename, content, content_type)
  return encoded_part(header.line("Content-Type", content_type or guess_type(filename, content))
    .. header.line("Content-Disposition", "attachment" .. header.parameter("filename", filename)), content)
end

---The boundary is random, so no text that a script was given can contain it.
---@param subtype "mixed"|"alternative"
---@param parts tide.MimePart[]
---@return tide.MimePart
function mime.multipart(subtype, parts)
  local boundary = mime.unique_text()
  local delimiter = "\r\n--" .. boundary
  local pieces = { ('Content-Type: multipart/%s;\r\n boundary="%s"\r\n'):format(subtype, boundary) }
  for _, part in ipairs(parts) do
    pieces[#pieces + 1] = delimiter .. "\r\n"
    table.move(part, 1, #part, #pieces + 1, pieces)
  end
  pieces[#pieces + 1] = delimiter .. "--"
  return pieces
end

return mime
