-- The ways to send a message, and their settings.
local console = require "notify.console"
local mail, webhook = require "notify.mail", require "notify.webhook"

local services = {}

---@class notify.Settings
---@field dry_run boolean?
---@field from string?
---@field rate number
---@field concurrency integer
---@field attempts integer
---@field timeout number
---@field queue string?
---@field batch string?
---@field lease number

---A failed send. Only one that surely did not arrive is `retryable`.
---@class notify.Failure: tide.Error
---@field may_have_arrived boolean?
---@field concerns "message"|"all"? whether it says nothing about other messages, or that none should be tried

---@class notify.Sender
---@field send fun(message: notify.Message) makes one try, and raises a notify.Failure
---@field close fun()?

---@alias notify.Variables fun(name: string): string?

---@class notify.Service
---@field name string
---@field problem_with fun(message: notify.Message): string?
---@field describe fun(message: notify.Message): string
---@field missing fun(variable: notify.Variables, settings: notify.Settings): string? a setting that it lacks
---@field open fun(variable: notify.Variables, settings: notify.Settings): notify.Sender connects to nothing yet

---@alias notify.Senders table<notify.Service, notify.Sender>

---@param message notify.Message
---@return notify.Service
function services.of(message)
  return message.to and mail or webhook
end

---A file of settings that was saved on Windows leaves a CR on each value.
---@type notify.Variables
function services.variable(name)
  local value = (os.getenv(name) or ""):gsub("[\r\n]+$", "")
  return value ~= "" and value or nil
end

local Senders = {
  __close = function(senders)
    for _, sender in pairs(senders) do
      if sender.close then sender.close() end
    end
  end,
}

---Raises if a setting is wrong. A dry run only mentions one that is missing.
---@param needed table<notify.Service, true>
---@param settings notify.Settings
---@return notify.Senders senders to be closed
function services.open(needed, settings)
  local senders = setmetatable({}, Senders)
  for _, service in ipairs({ webhook, mail }) do
    local missing = needed[service] and service.missing(services.variable, settings)
    if missing then
      local text = ("Sending to %s needs %s."):format(service.name, missing)
      if not settings.dry_run then error(text, 0) end
      console.say(text)
    elseif needed[service] then
      senders[service] = service.open(services.variable, settings)
    end
  end
  return senders
end

return services
