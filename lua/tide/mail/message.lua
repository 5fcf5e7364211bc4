---Checks what a script wants to send, and makes the message. All that can be wrong with it shows here, before any of it
---is sent.
local tide = require "tide"
local fs = require "tide.fs"
local check = require "tide.internal.check"
local date = require "tide.internal.date"
local address = require "tide.mail.address"
local header = require "tide.mail.header"
local mime = require "tide.mail.mime"

---@class tide.Attachment
---@field filename string? by default the last part of `path`
---@field content string?
---@field path string?
---@field content_type string? by default it goes by the file's name

---@class tide.Mail
---@field from string|tide.Mailbox
---@field to tide.Addresses?
---@field cc tide.Addresses?
---@field bcc tide.Addresses?
---@field reply_to tide.Addresses?
---@field subject string?
---@field text string?
---@field html string?
---@field attachments tide.Attachment[]?
---@field headers table<string, string|string[]>?

---@class tide.Message
---@field id string
---@field sender string
---@field recipients string[]
---@field needs_utf8 boolean whether an address is not ASCII
---@field data string

---@type tide.Rule
local function body_rule(value)
  if type(value) ~= "string" then return check.string(value) end
  if not utf8.len(value) then return "string is not UTF-8" end
end

local addresses_rule = check.rule("string or table", function(value)
  return type(value) == "string" or type(value) == "table"
end)

local FIELDS = {
  from = addresses_rule, to = addresses_rule, cc = addresses_rule, bcc = addresses_rule, reply_to = addresses_rule,
  subject = header.rule, text = body_rule, html = body_rule, attachments = check.table, headers = check.table,
}

local ATTACHMENT_FIELDS = {
  filename = header.rule,
  content = check.string,
  path = check.string,
  content_type = check.rule("media type", function(value)
    return type(value) == "string" and value:find("^[%w.+-]+/[%w.+-][ -~]*$") and #value < 200
  end),
}

local OWN_HEADERS = {
  from = true, to = true, cc = true, bcc = true, ["reply-to"] = true, subject = true, ["mime-version"] = true,
  ["content-type"] = true, ["content-transfer-encoding"] = true,
}

---@param problem string
local function refuse(problem)
  check.fail("send", 1, problem)
end

---@param attachment tide.Attachment
---@return string
local function attachment_part(attachment)
  check.argument("send", 1, attachment, check.table)
  check.options("send", 1, attachment, ATTACHMENT_FIELDS)
  if (attachment.content == nil) == (attachment.path == nil) then refuse("an attachment has 'content' or else 'path'") end
  local filename = attachment.filename or attachment.path and attachment.path:match("[^/]*$") or ""
  if filename == "" or header.rule(filename) then refuse("an attachment needs a 'filename' that is UTF-8 text") end
  return mime.attachment(filename, attachment.content or fs.read_file(attachment.path), attachment.content_type)
end

---@param mail tide.Mail
---@return string
local function body(mail)
  local text = (mail.text or not mail.html) and mime.text("plain", mail.text or "")
  local html = mail.html and mime.text("html", mail.html)
  local parts = { text and html and mime.multipart("alternative", { text, html }) or text or html }
  local attachments = mail.attachments or {}
  if #attachments == 0 and next(attachments) then refuse("'attachments' is a list of tables") end
  for _, attachment in ipairs(attachments) do
    parts[#parts + 1] = attachment_part(attachment)
  end
  return #parts == 1 and parts[1] or mime.multipart("mixed", parts)
end

---@param name any
---@param value any
---@return string
local function extra_header(name, value)
  if type(name) ~= "string" or not name:find("^[!-9;-~]+$") or #name > 70 then
    refuse(("%q is not a header's name"):format(tostring(name)))
  end
  if OWN_HEADERS[name:lower()] then refuse(("the header '%s' is made from the other fields"):format(name)) end
  local problem = header.rule(value)
  if problem then refuse(("header '%s': %s"):format(name, problem)) end
  return header.line(name, header.text(value))
end

---@param headers table<string, string|string[]>
---@param lines string[] gets them
---@return table<string, string> given the last value of each, by its name in lower case
local function add_extra_headers(headers, lines)
  local given = {}
  for name, values in pairs(headers) do
    for _, value in ipairs(type(values) == "table" and values or { values }) do
      lines[#lines + 1] = extra_header(name, value)
      given[name:lower()] = value
    end
  end
  table.sort(lines)
  return given
end

---@param ... tide.Mailbox[]
---@return string[] addresses each once
local function distinct_addresses(...)
  local addresses, seen = {}, {}
  for _, mailboxes in ipairs({ ... }) do
    for _, mailbox in ipairs(mailboxes) do
      local key = mailbox.address:gsub("@[^@]*$", string.lower)
      if not seen[key] then addresses[#addresses + 1], seen[key] = mailbox.address, true end
    end
  end
  return addresses
end

---@param name string
---@param mailboxes tide.Mailbox[]
---@return string
local function address_header(name, mailboxes)
  return #mailboxes > 0 and header.line(name, address.format(mailboxes)) or ""
end

---Waits, if an attachment is a file.
---@param mail tide.Mail
---@return tide.Message
return function(mail)
  check.argument("send", 1, mail, check.table)
  check.options("send", 1, mail, FIELDS)
  local from, to, cc = address.list("from", mail.from), address.list("to", mail.to), address.list("cc", mail.cc)
  if #from ~= 1 then refuse("'from' has to be one address") end
  local sender, recipients = from[1].address, distinct_addresses(to, cc, address.list("bcc", mail.bcc))
  if #recipients == 0 then refuse("a message needs a recipient in 'to', 'cc' or 'bcc'") end

  local extra = {}
  local given = mail.headers and add_extra_headers(mail.headers, extra) or {}
  local id = given["message-id"] or ("<%s@%s>"):format(mime.unique_text(), sender:match("[^@]*$"))
  local head = address_header("From", from) .. address_header("To", to) .. address_header("Cc", cc)
    .. address_header("Reply-To", address.list("reply_to", mail.reply_to))
    .. (mail.subject and header.line("Subject", header.text(mail.subject)) or "")
    .. (given.date and "" or "Date: " .. date(tide.time() // 1000, "+0000") .. "\r\n")
    .. (given["message-id"] and "" or header.line("Message-ID", id))
    .. table.concat(extra) .. "MIME-Version: 1.0\r\n"
  local envelope_and_head = table.concat(recipients) .. head
  return {
    id = id, sender = sender, recipients = recipients, data = head .. body(mail),
    needs_utf8 = utf8.len(envelope_and_head) ~= #envelope_and_head,
  }
end
