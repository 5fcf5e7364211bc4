-- Runs examples/notify.lua, and stands in for its webhook.
local tide, fs, http = require "tide", require "tide.fs", require "tide.http"
local json, process = require "tide.json", require "tide.process"
local assert, List = require "luassert", require "pl.List"
local script = require "spec.support.script"

local TOOL, SECRET = script.root .. "/examples/notify.lua", "s3cret_t0ken"
local VARIABLES = { "WEBHOOK_URL", "SMTP_URL", "SMTP_USER", "SMTP_PASSWORD", "SMTP_TOKEN", "FROM", "QUEUE" }

local function command(options)
  local words = List { "env", "LUA_PATH=" .. script.root .. "/lua/?.lua", "LUA_CPATH=" .. script.build .. "/?.so" }
  for _, name in ipairs(VARIABLES) do
    words:append(("NOTIFY_%s=%s"):format(name, options[name] or ""))
  end
  words:extend(options.before or {}):extend { script.interpreter, options.tool or TOOL, "--rate", "1000" }
  return words:extend(options)
end

local function saved(content)
  local path = script.temp_dir() .. "/messages.jsonl"
  fs.write_file(path, content)
  return path
end

-- The list part of `options` has arguments, and the names in capitals are variables.
local function notify(content, options)
  local argv = command(options):append(options.stdin and "-" or saved(content))
  local result = process.run(argv, { check = false, cwd = "/", stdin = options.stdin and content })
  assert.is_nil((result.stdout .. result.stderr):find(SECRET, 1, true))
  return result
end

local function start(content, options)
  return process.spawn(command(options):append(saved(content)), { stderr = "pipe" })
end

local function finish(child)
  return { stdout = child.stdout:read("a"), stderr = child.stderr:read("a"), code = child:wait().code }
end

local function read_until(stream, pattern)
  repeat
    local line = assert(stream:read("l"), pattern)
  until line:find(pattern)
end

local function texts(first, last)
  return List.range(first, last):map(function(n) return ("message %03d"):format(n) end)
end

local function lines_for(list)
  return List(list):map(function(text) return json.encode({ text = text }) .. "\n" end):concat()
end

local function mail_line(to, subject, text)
  return json.encode({ to = to, subject = subject, text = text }) .. "\n"
end

-- `answer(text, n)` gives the response to the nth request, or nothing to take the message.
local function webhook(answer)
  local hook = { taken = List(), bodies = List(), times = List() }
  local server = http.serve(function(request)
    local body = request:json()
    hook.bodies:append(body)
    hook.times:append(tide.now())
    local response = answer and answer(body.text, #hook.bodies)
    if not response then hook.taken:append(body.text) end
    return response or "ok"
  end)
  hook.url = ("http://%s:%d/hooks/"):format(server:address()) .. SECRET
  return setmetatable(hook, { __close = function() server:close() end })
end

local function wait_for_requests(hook, count)
  while #hook.bodies < count do
    tide.sleep(5)
  end
end

local function busy(status, seconds)
  return { status = status, headers = { ["retry-after"] = seconds } }
end

return {
  TOOL = TOOL, SECRET = SECRET, command = command, saved = saved, run = notify, start = start, finish = finish,
  read_until = read_until, texts = texts, lines_for = lines_for, mail_line = mail_line, webhook = webhook,
  wait_for_requests = wait_for_requests, busy = busy,
}
