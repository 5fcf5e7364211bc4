-- Sends each line of a JSON Lines file to a Slack-style webhook or by mail. See --help, and docs/tools.md.
local tide, fs = require "tide", require "tide.fs"

package.path = fs.realpath(arg[0]):match("^.*/") .. "?.lua;" .. package.path
local options = require "support.options"
local console = require "notify.console"
local Courier = require "notify.courier"
local input = require "notify.input"
local Outbox = require "notify.outbox"
local Report = require "notify.report"
local send_all = require "notify.send_all"
local services = require "notify.services"

local NOT_STARTED, INTERRUPTED = 2, 130

local COMMAND = {
  usage = "notify.lua [options] FILE",
  about = [[
Sends each line of FILE, or of standard input if FILE is -, as plain text:

  {"text": "Backup done"}                                               to the webhook
  {"to": "ada@example.com", "subject": "Backup", "text": "It is done"}  by mail

All lines are checked before any is sent. Lines that were not sent come out on standard
output, so `notify.lua FILE > rest.jsonl` leaves a file to send later. Ctrl-C lets the
sends in flight finish; a second one cuts them off.

With --queue, run it again on the same file, after a kill or beside other processes, and
it sends only what was not delivered. A file is known by its name, without the folder.]],
  options = {
    { "--dry-run", nil, "check the file and list its messages, but send nothing" },
    { "--from", "ADDRESS", "the sender of mail, in the place of NOTIFY_FROM" },
    { "--rate", "N", "the most sends a second, retries included", default = 1, type = "number", min = 0.0001 },
    { "--concurrency", "N", "the most messages under way at once", default = 4, type = "integer", min = 1 },
    { "--attempts", "N", "the most tries for one message", default = 8, type = "integer", min = 1 },
    { "--timeout", "MS", "the time allowed for one try", default = 60000, type = "number", min = 1 },
    { "--queue", "TARGET", "keep track of the messages in this file, or at this redis:// URL" },
    { "--batch", "NAME", "what the queue knows the input by, in the place of the file's name" },
    { "--lease", "MS", "how long a killed process holds its messages", default = 10000, type = "number", min = 100 },
  },
  notes = [[
Environment:
  NOTIFY_WEBHOOK_URL  the webhook's URL
  NOTIFY_SMTP_URL     smtp://host[:port] or smtps://host[:port]
  NOTIFY_SMTP_USER    the login, with NOTIFY_SMTP_PASSWORD or NOTIFY_SMTP_TOKEN (OAuth 2)
  NOTIFY_FROM         the sender of mail
  NOTIFY_QUEUE        in the place of --queue, for a URL with a password

Exit status:
  0         every message was delivered
  1         some were not sent
  2         the options, the settings or the file are wrong, and nothing was sent
  3         some may or may not have been delivered
  130, 143  stopped by Ctrl-C, or by TERM]],
}

---@param batch notify.Batch
local function rehearse(batch)
  local out <close> = console.output()
  for entry in batch:entries() do
    local message = entry:message()
    out:line(console.one_line(("line %d: %s"):format(entry.number, services.of(message).describe(message))))
  end
  console.say(("Dry run: %s checked, and nothing sent."):format(console.count(batch.count, "message")))
end

---Does all that can be done before the first send.
---@param path string
---@param settings notify.Settings
---@return notify.Batch
---@return notify.Senders
---@return notify.Outbox?
local function prepare(path, settings)
  local batch = input.read(path)
  local senders = services.open(batch.services, settings)
  local target = settings.queue or services.variable("NOTIFY_QUEUE")
  local name = Outbox.name_for(target, path, settings.batch)
  if settings.dry_run then rehearse(batch) end
  return batch, senders, target and name and not settings.dry_run and Outbox.open(target, name) or nil
end

---@param path string
---@param settings notify.Settings
---@return integer status
local function main(path, settings)
  local ok, batch, senders, outbox = tide.try(prepare, path, settings)
  if not ok then
    console.say(console.reason(batch))
    console.say("Nothing was sent.")
    return NOT_STARTED
  end
  local _ <close> = senders
  local _ <close> = outbox
  if settings.dry_run then return 0 end
  return send_all(batch, Courier.new(senders, settings), Report.new(batch), settings, outbox)
end

local settings, paths = options.parse(arg, COMMAND)
if #paths ~= 1 then options.fail(COMMAND, "Name one file, or - for standard input") end

local ok, result = pcall(tide.run, main, paths[1], settings)
if ok then os.exit(result, true) end
-- Once sending has begun, Ctrl-C has a listener, so this one came earlier or is the third.
if type(result) ~= "table" or result.code ~= "EINTR" then error(result, 0) end
io.stderr:write("Interrupted.\n")
os.exit(INTERRUPTED, true)
