---Picks a handler by method and path. The routes form a tree of path segments.
local check = require "tide.internal.check"
local query = require "tide.http.query"
local respond = require "tide.http.respond"

---@class tide.RouteNode
---@field fixed table<string, tide.RouteNode>
---@field variable tide.RouteNode?
---@field routes table<string, { handler: tide.Handler, names: table<integer, string>, key: string }> by method

---@return tide.RouteNode
local function new_node()
  return { fixed = {}, routes = {} }
end

---@param path string
---@return string[]
local function segments_of(path)
  local segments, has_escapes = {}, path:find("%", 1, true)
  for segment in path:gmatch("/([^/]*)") do
    segments[#segments + 1] = has_escapes and query.unescape(segment) or segment
  end
  return segments
end

---@param node tide.RouteNode
---@param key any
---@param handler any
local function add_route(node, key, handler)
  local method, path = tostring(key):match("^(%u[%u-]*) +(/%S*)$")
  if not method then check.fail("router", 1, ("a route such as 'GET /path' expected, got '%s'"):format(key)) end
  if not check.is_callable(handler) then check.fail("router", 1, ("route '%s': function expected"):format(key)) end
  local names = {}
  for index, segment in ipairs(segments_of(path)) do
    names[index] = segment:match("^:(.+)")
    if names[index] then
      node.variable = node.variable or new_node()
    else
      node.fixed[segment] = node.fixed[segment] or new_node()
    end
    node = names[index] and node.variable or node.fixed[segment]
  end
  local other = node.routes[method]
  if other then check.fail("router", 1, ("the routes '%s' and '%s' are the same"):format(key, other.key)) end
  node.routes[method] = { handler = handler, names = names, key = key }
end

---A fixed segment goes before a variable one.
---@param node tide.RouteNode?
---@param segments string[]
---@param index integer
---@param method string
---@param allowed table<string, boolean>? gets the methods of the routes that differ only in that
---@return table? route
local function find(node, segments, index, method, allowed)
  if not node then return nil end
  local segment = segments[index]
  if segment then
    return find(node.fixed[segment], segments, index + 1, method, allowed)
      or segment ~= "" and find(node.variable, segments, index + 1, method, allowed) or nil
  end
  if allowed then
    for other in pairs(node.routes) do
      allowed[other] = true
    end
  end
  return node.routes[method] or method == "HEAD" and node.routes.GET or nil
end

---@param root tide.RouteNode
---@param segments string[]
---@param refused_method string
---@return tide.ResponseOptions
local function refusal(root, segments, refused_method)
  local allowed = {}
  find(root, segments, 1, refused_method, allowed)
  allowed.HEAD = allowed.HEAD or allowed.GET
  local methods = {}
  for method in pairs(allowed) do
    methods[#methods + 1] = method
  end
  if #methods == 0 then return respond.plain(404) end
  table.sort(methods)
  local response = respond.plain(405)
  response.headers = { allow = table.concat(methods, ", ") }
  return response
end

---@param routes table<string, tide.Handler>
---@return tide.Handler
return function(routes)
  check.argument("router", 1, routes, check.table)
  local root = new_node()
  for key, handler in pairs(routes) do
    add_route(root, key, handler)
  end
  return function(request)
    local segments = segments_of(request.path)
    local route = find(root, segments, 1, request.method)
    if not route then return refusal(root, segments, request.method) end
    request.params = {}
    for index, name in pairs(route.names) do
      request.params[name] = segments[index]
    end
    return route.handler(request)
  end
end
