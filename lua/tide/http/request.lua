---Checks a call's options, and makes the request from them and the client's defaults.
local fs = require "tide.fs"
local check = require "tide.internal.check"
local part = require "tide.internal.part"
local text_rule = require("tide.net.options").text
local headers = require "tide.http.headers"
local query = require "tide.http.query"
local url = require "tide.http.url"

local crypto = part("crypto", "cryptography", "libssl-dev")

---@class tide.FormFile
---@field filename string?
---@field content string?
---@field path string?
---@field content_type string?

---@class tide.RequestOptions
---@field method string?
---@field url string?
---@field headers tide.Headers?
---@field query tide.Fields?
---@field body string?
---@field json any
---@field form tide.Fields?
---@field multipart table<string, string|number|boolean|tide.FormFile|table>?
---@field auth { user: string?, password: string?, token: string? }|string?
---@field timeout number?
---@field redirects integer?
---@field max_body integer?
---@field output string|fun(piece: string)?
---@field tls { ca: string?, cert: string?, key: string?, server_name: string?, verify: boolean? }|true?
---@field proxy string|false?
---@field check boolean?
---@field idempotent boolean?

---@class tide.HttpRequest: tide.RequestOptions
---@field method string
---@field url string
---@field headers tide.Headers? with names in lower case
---@field max_body integer
---@field jar userdata?

local request = {}

local DEFAULT_MAX_BODY = 256 << 20
local IDEMPOTENT = { GET = true, HEAD = true, PUT = true, DELETE = true, OPTIONS = true, TRACE = true }
-- Servers refuse these without a length, even when there is no body.
local HAS_BODY = { POST = true, PUT = true, PATCH = true }

---@param rules table<string, tide.Rule>
---@return tide.Rule
local function table_rule(rules)
  return function(given)
    if type(given) ~= "table" then return check.table(given) end
    for key, value in pairs(given) do
      local problem = not rules[key] and "unknown option" or rules[key](value)
      if problem then return ("'%s': %s"):format(tostring(key), problem) end
    end
  end
end

---The value is not quoted, since it may be a secret.
---@type tide.Rule
local function line_rule(value)
  if type(value) ~= "string" then return "string expected, got " .. type(value) end
  if value:find("[%z\r\n]") then return "it contains a CR, an LF or a NUL" end
end

local host_rule = check.rule("host's name or address", function(value)
  return type(value) == "string" and value:find("^[%w_.:-]+$")
end)
local auth_table_rule = table_rule({ user = line_rule, password = line_rule, token = line_rule })
local tls_rule = table_rule({
  ca = text_rule, cert = text_rule, key = text_rule, server_name = host_rule, verify = check.boolean,
})
local file_rule = table_rule({
  filename = check.string, content = check.string, path = text_rule, content_type = line_rule,
})

---@param value any
---@return boolean
local function is_form_file(value)
  return not file_rule(value) and (value.content == nil) ~= (value.path == nil)
end

request.DEFAULT_RULES = {
  headers = headers.rule,
  query = query.rule("string, number or boolean", query.is_scalar),
  auth = function(value)
    if type(value) ~= "table" then return line_rule(value) end
    local is_ambiguous = (value.user == nil) == (value.token == nil)
    return auth_table_rule(value) or is_ambiguous and "'user' or else 'token' expected" or nil
  end,
  timeout = check.number,
  redirects = check.count(0),
  max_body = check.count(0),
  tls = function(value) return value ~= true and tls_rule(value) or nil end,
  proxy = function(value) return value ~= false and line_rule(value) or nil end,
  check = check.boolean,
  idempotent = check.boolean,
}

request.RULES = setmetatable({
  body = check.string,
  json = function() end,
  form = request.DEFAULT_RULES.query,
  multipart = query.rule("a value, or a file with 'content' or 'path'", function(value)
    return query.is_scalar(value) or is_form_file(value)
  end),
  output = function(value) return not check.is_callable(value) and text_rule(value) or nil end,
}, { __index = request.DEFAULT_RULES })

request.WHOLE_RULES = setmetatable({
  method = check.rule("method's name", headers.is_token),
  url = check.string,
}, { __index = request.RULES })

---As browsers write a field's or a file's name.
---@param name string
---@return string
local function quoted(name)
  return '"' .. query.escape(name, '["\r\n]') .. '"'
end

---Waits, if a field is a file. The boundary is random, so no content can hold it.
---@param made tide.HttpRequest
function request.add_multipart(made)
  local boundary, pieces = "tide-" .. crypto().hash("sha1", crypto().random(16)), {}
  query.each(made.multipart, function(name, value)
    local head = "--" .. boundary .. "\r\nContent-Disposition: form-data; name=" .. quoted(name)
    if type(value) == "table" then
      head = ("%s; filename=%s\r\nContent-Type: %s"):format(head,
        quoted(value.filename or value.path and value.path:match("[^/]*$") or name),
        value.content_type or "application/octet-stream")
      value = value.content or fs.read_file(value.path)
    end
    table.move({ head, "\r\n\r\n", tostring(value), "\r\n" }, 1, 4, #pieces + 1, pieces)
  end)
  made.body = table.concat(pieces) .. "--" .. boundary .. "--\r\n"
  made.headers = made.headers or {}
  made.headers["content-type"] = "multipart/form-data; boundary=" .. boundary
end

---@param made tide.HttpRequest
---@param name string
---@param value string|false
local function default_header(made, name, value)
  made.headers = made.headers or {}
  if made.headers[name] == nil then made.headers[name] = value end
end

---@param name string the function's
---@param made tide.HttpRequest
local function add_body(name, made)
  local kinds = (made.body and 1 or 0) + (made.json ~= nil and 1 or 0)
    + (made.form and 1 or 0) + (made.multipart and 1 or 0)
  if kinds > 1 then check.fail(name, 2, "only one of 'body', 'json', 'form' and 'multipart' can be given") end
  if made.method == "HEAD" and (kinds == 1 or made.output) then check.fail(name, 2, "HEAD has no body or output") end
  if made.json ~= nil then
    made.body = require("tide.json").encode(made.json)
    default_header(made, "content-type", "application/json")
  elseif made.form then
    made.body = query.encode(made.form)
    default_header(made, "content-type", "application/x-www-form-urlencoded")
  elseif made.body or HAS_BODY[made.method] then
    default_header(made, "content-type", made.body ~= nil and "text/plain;charset=UTF-8")
    made.body = made.body or ""
  end
end

---@param auth table|string
---@return string
local function authorization(auth)
  if type(auth) == "table" and auth.token then return "Bearer " .. auth.token end
  return "Basic " .. crypto().base64(type(auth) == "string" and auth or auth.user .. ":" .. (auth.password or ""))
end

---@param target table
---@param source table
---@return table target
local function copy_into(target, source)
  for key, value in pairs(source) do
    target[key] = value
  end
  return target
end

---A call's headers and query add to the client's. Any other option replaces the client's.
---@param made table
---@param options table
function request.add_options(made, options)
  local own_headers, own_query = made.headers, made.query
  copy_into(made, options)
  if options.auth and own_headers then own_headers.authorization = nil end
  if options.headers then made.headers = headers.merge(own_headers or {}, options.headers) end
  if options.query then made.query = copy_into(own_query or {}, options.query) end
end

---Takes out what is meant for one origin alone.
---@param made table
function request.leave_origin(made)
  local tls = made.tls
  made.auth, made.query, made.headers = nil, nil, headers.harmless(made.headers)
  if type(tls) == "table" then made.tls = { ca = tls.ca, verify = tls.verify } end
end

---@param name string the function's
---@param method string
---@param address string
---@param defaults tide.RequestOptions?
---@param options tide.RequestOptions?
---@return tide.HttpRequest
function request.make(name, method, address, defaults, options)
  -- `target` is set later. Naming it here saves the table from growing.
  local made = {
    method = method, url = address, target = address, max_body = DEFAULT_MAX_BODY, idempotent = IDEMPOTENT[method],
  }
  if defaults then request.add_options(made, defaults) end
  if options then request.add_options(made, options) end
  if made.query then address = url.with_query(address, query.encode(made.query)) end
  made.method, made.url = method, url.escape(address)
  if options or HAS_BODY[method] then add_body(name, made) end
  if made.auth then default_header(made, "authorization", authorization(made.auth)) end
  return made
end

return request
