-- Serves a small site with two broken links and a page that is busy at first, and runs check_links.lua on it.
local tide, http, process = require "tide", require "tide.http", require "tide.process"

local function page(html)
  return function() return { headers = { ["content-type"] = "text/html" }, body = html } end
end

local is_busy = true
local site = http.router {
  ["GET /"] = page '<a href="guide">Guide</a> <a href=news>News</a> <img src="logo.png">',
  ["GET /guide"] = function() return { status = 301, headers = { location = "/guide/start" } } end,
  ["GET /guide/start"] = page '<A HREF="install#linux">Install</A> <img src="../logo.png"> <!-- <a href="draft"> -->',
  ["GET /news"] = function()
    if not is_busy then return "No news." end
    is_busy = false
    return { status = 429 }
  end,
}

tide.run(function()
  local server <close> = http.serve(site)
  local tool, url = arg[0]:match("^(.-)[^/]*$") .. "../check_links.lua", ("http://%s:%d/"):format(server:address())
  io.write("$ check_links.lua ", url, "\n"):flush()
  local child <close> = process.spawn({ arg[-1], tool, url }, { stdout = "inherit" })
  local code = child:wait().code
  print("exit status " .. tostring(code))
  assert(code == 1, "check_links.lua should have found broken links")
end)
