-- What the specs of the HTTP server share: curl and raw sockets as clients, on loopback.
local http = require "tide.http"
local loop = require "spec.support.loop"
local process = require "tide.process"
local sockets = require "spec.support.sockets"

local support = {}

-- A server, and the list of the errors that it reports.
function support.serve(...)
  local log, errors = loop.log()
  return http.serve(...):on("error", log), errors
end

function support.url(server, path, scheme)
  return ("%s://127.0.0.1:%d%s"):format(scheme or "http", select(2, server:address()), path or "/")
end

-- Gives curl's output and its exit code.
function support.curl(args, stdin)
  local argv = { "curl", "--disable", "--silent", "--globoff", "--noproxy", "*", table.unpack(args) }
  local result = process.run(argv, { stdin = stdin, check = false })
  return result.stdout, result.code
end

function support.request(path, lines, method)
  return ("%s %s HTTP/1.1\r\nHost: here\r\n%s\r\n"):format(method or "GET", path, lines or "")
end

-- Reads one response, with a body only if it states a length. Repeated headers are joined by "|".
function support.read(socket, is_head)
  local line = socket:read()
  if not line then return nil end
  local response = { line = line, status = tonumber(line:match("^HTTP/1%.1 (%d%d%d) ")), headers = {} }
  for header in socket:lines() do
    if header == "" then break end
    local name, value = header:match("^([^:]+): (.*)")
    local earlier = response.headers[name:lower()]
    response.headers[name:lower()] = earlier and earlier .. "|" .. value or value
  end
  local length = not is_head and tonumber(response.headers["content-length"]) or 0
  response.body = length > 0 and socket:read(length) or ""
  return response
end

-- Sends the text and then the end. Gives the first response, with all that came after it as `rest`.
function support.exchange(server, text)
  local socket <close> = sockets.connect(server)
  local response = support.read(socket:write(text):shutdown(), text:find("^HEAD"))
  if response then response.rest = socket:read("a") end
  return response
end

function support.get(server, path, method)
  return support.exchange(server, support.request(path or "/", nil, method))
end

-- An iterator over its arguments.
function support.pieces(...)
  local list, index = { ... }, 0
  return function()
    index = index + 1
    return list[index]
  end
end

return support
