-- The kinds of wait in the HTTP client. spec/core/waiting_spec.lua describes the format.
local assert = require "luassert"
local http = require "tide.http"
local nginx = require "spec.support.nginx"
local script = require "spec.support.script"
local tls = require "spec.support.tls"

-- It is another process, so that it keeps no task waiting in this one. It ends when the Lua state does.
local server

local function kind_of(prepare)
  return function()
    server = server or nginx.start { site = "location / { return 200 hello; }" }
    local case = prepare(server.url)
    case.takes_callback = true
    case.check = case.check or function(response) assert.equal("hello", response.body) end
    return case
  end
end

return {
  ["http.get"] = kind_of(function(url)
    return { call = function(...) return (http.get(url, ...)) end }
  end),
  ["http.post"] = kind_of(function(url)
    return { call = function(...) return (http.post(url, { body = "text" }, ...)) end }
  end),
  ["http.get into a file"] = kind_of(function(url)
    local path = script.temp_dir() .. "/file"
    return {
      call = function(...) return (http.get(url, { output = path }, ...)) end,
      check = function() assert.equal("hello", tls.content(path)) end,
    }
  end),
}
