-- Posting to a Slack-style webhook.
local http = require "tide.http"

---@type notify.Service
local webhook = { name = "the webhook" }

-- Slack cuts a longer text short.
local MOST_CHARACTERS = 40000
local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;" }
local REFUSALS_OF_THE_MESSAGE = { [400] = true, [413] = true, [422] = true }
local SERVER_ERRORS_THAT_REFUSE = { [501] = true, [503] = true, [505] = true }
local SEE_OTHER = 303

function webhook.problem_with(message)
  if not message.text:find("%S") then return "'text' is empty" end
  if utf8.len(message.text) > MOST_CHARACTERS then
    return ("'text' is longer than the %d characters that a webhook takes"):format(MOST_CHARACTERS)
  end
end

function webhook.describe(message)
  return "webhook: " .. message.text
end

function webhook.missing(variable)
  return not variable("NOTIFY_WEBHOOK_URL") and "NOTIFY_WEBHOOK_URL" or nil
end

---Mentions and links are written between < and >. The flags turn off the rest: *bold*, a bare @name and previews.
---@param text string
---@return table
local function payload(text)
  return {
    text = text:gsub("[&<>]", ENTITIES),
    mrkdwn = false, parse = "none", link_names = false, unfurl_links = false, unfurl_media = false,
  }
end

---A 500 can come after the work was done, and a 502 or 504 only means that a gateway lost sight of it.
---@param err tide.Error
---@return boolean
local function may_have_arrived(err)
  if not err.status then return err.sent == true end
  if err.status < 500 then return err.status == SEE_OTHER end
  return not (SERVER_ERRORS_THAT_REFUSE[err.status] or err.retry_after)
end

---Slack explains itself in a word, such as `no_service`. Any longer answer might repeat the secret URL.
---@param err tide.Error
---@param url string
---@return string
local function explanation(err, url)
  local word = err.response and err.response.body:match("^[%l_]+$")
  return word and #word < 60 and not url:find(word, 1, true) and " (" .. word .. ")" or ""
end

---@param err tide.Error
---@param url string
---@return notify.Failure
local function failure(err, url)
  err.message = err.message .. explanation(err, url)
  err.may_have_arrived = may_have_arrived(err)
  err.retryable = err.retryable == true and not err.may_have_arrived
  err.concerns = REFUSALS_OF_THE_MESSAGE[err.status] and "message" or nil
  return err
end

function webhook.open(variable, settings)
  local url = variable("NOTIFY_WEBHOOK_URL")
  if not (url:lower():find("^https?://%S+$") and pcall(http.parse_url, url)) then
    error("NOTIFY_WEBHOOK_URL is not an http or https URL.", 0)
  end
  -- Slack redirects a wrong URL to a page of its own, whose 200 would pass for a delivery.
  local client = http.client({ redirects = 0, timeout = settings.timeout, connections = settings.concurrency })
  local function send(message)
    local ok, result = pcall(client.post, url, { json = payload(message.text) })
    if not ok then error(failure(result, url), 0) end
    if result.status < 300 then return end
    error(failure({ status = result.status, message = ("status %d, a redirect"):format(result.status) }, url), 0)
  end
  return { send = send }
end

return webhook
