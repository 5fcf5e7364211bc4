-- Runs notify.lua on sample.jsonl, against a local webhook that answers every fourth request with 429.
local tide, http, process = require "tide", require "tide.http", require "tide.process"

local folder = arg[0]:match("^.*/") or "./"
local first_word = 0
while arg[first_word - 1] do
  first_word = first_word - 1
end

os.exit(tide.run(function()
  local requests = 0
  local server <close> = http.serve(function(request)
    requests = requests + 1
    local is_busy = requests % 4 == 0
    process.stdout:write(is_busy and "webhook: 429 for " or "webhook: took ", request:json().text, "\n")
    return is_busy and { status = 429, headers = { ["retry-after"] = "1" } } or "ok"
  end)
  local child <close> = process.spawn({
    "env", ("NOTIFY_WEBHOOK_URL=http://%s:%d/hook"):format(server:address()),
    arg[first_word], folder .. "../notify.lua", "--rate", "5", folder .. "sample.jsonl",
  }, { stdout = "inherit" })
  return child:wait().code or 1
end), true)
