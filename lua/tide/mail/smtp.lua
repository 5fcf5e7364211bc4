---One SMTP connection (RFC 5321), with STARTTLS (3207), AUTH (4954) and PIPELINING (2920).
local tide = require "tide"
local core = require "tide.core"
local net = require "tide.net"
local mime = require "tide.mail.mime"
local base64 = require "tide.internal.part"("crypto", "mail", "libssl-dev")().base64

local LONGEST_REPLY_LINE, MOST_REPLY_LINES = 16384, 200
-- Commands sent ahead of their replies must fit the buffers, or both sides could wait to write.
local PIPELINE_DEPTH = 50
local LONGEST_COMMAND = 510
-- Data up to this size goes in one write with its final dot.
local SMALL_DATA = 65536
local CLOSING, TOO_LARGE = 421, 552

---@class tide.SmtpSettings
---@field host string
---@field port integer
---@field starts_with_tls boolean
---@field tls boolean|tide.TlsOptions?
---@field user string?
---@field password string?
---@field token string?

---@class tide.SmtpReply
---@field status integer
---@field [integer] string its lines

---@class tide.SmtpError: tide.Error
---@field rejected string[]?
---@field reasons table<string, string>?

---@class tide.SmtpConnection
---@field settings tide.SmtpSettings
---@field socket tide.Socket?
---@field extensions table<string, string> each with its parameters
---@field is_secure boolean
---@field is_idle boolean whether it is between messages, and fit for another
---@field used_at number when the server last answered
---@field has_answered boolean whether the server has taken part in the current message
---@field has_sent boolean whether the whole of the current message has left
local Connection = {}
Connection.__index = Connection

---@param reply tide.SmtpReply
---@return string
local function text_of(reply)
  return reply.status .. " " .. table.concat(reply, " "):gsub("%c", " ")
end

---@param code string
---@param what string
---@param reply tide.SmtpReply
---@return tide.SmtpError
local function refusal(code, what, reply)
  local text = ("the server refused %s: %s"):format(what, text_of(reply))
  return core.error(code, text, { status = reply.status, retryable = reply.status // 100 == 4 }) --[[@as any]]
end

---@param code string
---@param text string
local function give_up(code, text)
  error(core.error(code, text, { retryable = false }))
end

---@return tide.SmtpReply
function Connection:read_reply()
  local reply = {}
  for index = 1, MOST_REPLY_LINES do
    local line = self.socket:read("L")
    if not line or line:byte(-1) ~= 10 then error(core.error("ECONNRESET", "the server closed the connection")) end
    local status, mark, text = line:match("^([2-5]%d%d)([ \r\n-])([^\r\n]*)")
    if not status then give_up("EPROTO", ("the server does not speak SMTP: %q"):format(line:sub(1, 60))) end
    reply.status, reply[index] = tonumber(status), text
    if mark ~= "-" then
      self.used_at = tide.now()
      return reply
    end
  end
  error(core.error("EPROTO", "the server's reply does not end", { retryable = false }))
end

---@param line string
---@return tide.SmtpReply
function Connection:ask(line)
  self.socket:write(line, "\r\n")
  return self:read_reply()
end

---@param reply tide.SmtpReply
---@param class integer the first digit of a good status
---@param what string
---@param code string?
local function expect(reply, class, what, code)
  if reply.status // 100 ~= class then error(refusal(code or "ESMTP", what, reply)) end
end

---The client names itself by its address, which is always valid and gives away no more than the connection does.
function Connection:greet()
  local address = self.socket:address()
  local name = address:find(":") and "[IPv6:" .. address .. "]" or "[" .. address .. "]"
  local reply = self:ask("EHLO " .. name)
  self.extensions = {}
  if reply.status // 100 == 5 then return expect(self:ask("HELO " .. name), 2, "the greeting") end
  expect(reply, 2, "the greeting")
  for index = 2, #reply do
    local keyword, parameters = reply[index]:upper():match("^([^ =]*)[ =]?(.*)")
    self.extensions[keyword] = (self.extensions[keyword] or " ") .. parameters .. " "
  end
end

function Connection:secure()
  local settings = self.settings
  if not self.is_secure and self.extensions.STARTTLS then
    expect(self:ask("STARTTLS"), 2, "STARTTLS")
    self.socket:start_tls(settings.tls)
    self.is_secure = true
    self:greet()
  end
  if self.is_secure then return end
  if settings.user then give_up("ETLS", "the server does not offer STARTTLS, and credentials go only over TLS") end
  if settings.tls then give_up("ETLS", "the server does not offer STARTTLS") end
end

---@param mechanism string
---@return boolean
function Connection:offers(mechanism)
  return (self.extensions.AUTH or ""):find(" " .. mechanism .. " ", 1, true) ~= nil
end

---A response that would make the command too long has to wait until the server asks for it.
---@param mechanism string
---@param response string
---@return tide.SmtpReply
function Connection:authenticate(mechanism, response)
  local command, encoded = "AUTH " .. mechanism, base64(response)
  if #command + 1 + #encoded <= LONGEST_COMMAND then return self:ask(command .. " " .. encoded) end
  local reply = self:ask(command)
  return reply.status == 334 and self:ask(encoded) or reply
end

---@return tide.SmtpReply
function Connection:present_credentials()
  local user, password, token = self.settings.user, self.settings.password, self.settings.token
  if token and self:offers("XOAUTH2") then
    local reply = self:authenticate("XOAUTH2", ("user=%s\1auth=Bearer %s\1\1"):format(user, token))
    -- A refusal comes first as a challenge, which wants an empty answer.
    return reply.status == 334 and self:ask("") or reply
  elseif password and self:offers("PLAIN") then
    return self:authenticate("PLAIN", "\0" .. user .. "\0" .. password)
  elseif password and self:offers("LOGIN") then
    local reply = self:ask("AUTH LOGIN")
    if reply.status == 334 then reply = self:ask(base64(user)) end
    return reply.status == 334 and self:ask(base64(password)) or reply
  end
  local text = "the server offers no login by " .. (password and "PLAIN or LOGIN" or "XOAUTH2")
  error(core.error("EAUTH", text, { retryable = false }))
end

function Connection:open()
  local settings = self.settings
  self.socket = net.connect({
    host = settings.host, port = settings.port, timeout = math.huge, max_line = LONGEST_REPLY_LINE,
    tls = settings.starts_with_tls and (settings.tls or true) or nil,
  })
  self.is_secure = settings.starts_with_tls
  expect(self:read_reply(), 2, "the connection")
  self:greet()
  self:secure()
  if settings.user then expect(self:present_credentials(), 2, "the login", "EAUTH") end
end

---Sends commands, ahead of their replies if the server allows that. It stops early if the first one is refused.
---@param commands string[]
---@return tide.SmtpReply[]
function Connection:ask_all(commands)
  local replies, depth = {}, self.extensions.PIPELINING and PIPELINE_DEPTH or 1
  for first = 1, #commands, depth do
    local last = math.min(first + depth - 1, #commands)
    self.socket:write(table.concat(commands, "\r\n", first, last), "\r\n")
    for index = first, last do
      local reply = self:read_reply()
      if reply.status == CLOSING then error(refusal("ESMTP", "to go on", reply)) end
      replies[index], self.has_answered = reply, true
    end
    if replies[1].status >= 300 then break end
  end
  return replies
end

---The status is that of the worst refusal, since trying again is of use only if all of them may pass.
---@param recipients string[]
---@param replies tide.SmtpReply[] to MAIL, and then one for each recipient
---@return tide.SmtpError?
local function refusal_of_envelope(recipients, replies)
  if replies[1].status == TOO_LARGE then return refusal("ESMTP", "the message", replies[1]) end
  if replies[1].status >= 300 then return refusal("ESMTP", "the sender", replies[1]) end
  local rejected, reasons, worst = {}, {}, nil
  for index, recipient in ipairs(recipients) do
    local reply = replies[index + 1]
    if reply.status >= 300 then
      rejected[#rejected + 1], reasons[recipient] = recipient, text_of(reply)
      if not worst or reply.status > worst.status then worst = reply end
    end
  end
  if not worst then return nil end
  local err = refusal("ESMTP", table.concat(rejected, ", "), worst)
  err.rejected, err.reasons = rejected, reasons
  return err
end

---With the size, a server can refuse a message that is too large before it gets any of it.
---@param message tide.Message
---@param size integer
---@return string
function Connection:mail_command(message, size)
  return "MAIL FROM:<" .. message.sender .. ">" .. (self.extensions.SIZE and " SIZE=" .. size or "")
    .. (message.needs_utf8 and " BODY=8BITMIME SMTPUTF8" or "")
end

---Gets as far as the server's invitation to send the data.
---@param message tide.Message
---@param size integer
function Connection:announce(message, size)
  local commands = { self:mail_command(message, size) }
  for index, recipient in ipairs(message.recipients) do
    commands[index + 1] = "RCPT TO:<" .. recipient .. ">"
  end
  -- With several recipients DATA has to wait, or some might get what others were refused.
  if #commands == 2 and self.extensions.PIPELINING then commands[3] = "DATA" end
  local replies = self:ask_all(commands)
  local err, invitation = refusal_of_envelope(message.recipients, replies), replies[#message.recipients + 2]
  if not err then return expect(invitation or self:ask("DATA"), 3, "the message") end
  -- Once invited, the only way out is to hang up. A refused sender may mean that this session has had its share.
  if err.rejected and not (invitation and invitation.status == 354) then
    local ok, reply = pcall(self.ask, self, "RSET")
    self.is_idle = ok and reply.status == 250
  end
  error(err)
end

---The final dot is what makes the server take a message, so a failure before that is safe to repeat.
---@param data string
function Connection:write_data(data)
  local ending = data:sub(-2) == "\r\n" and ".\r\n" or "\r\n.\r\n"
  data = mime.replace(data, "\n.", "\n..")
  if #data > SMALL_DATA then
    self.socket:write(data)
    data = ""
  end
  core.begin_wait()
  self.has_sent = true
  self.socket:write(data, ending)
end

---Waits. Connects first, if need be.
---@param message tide.Message
---@param data string
function Connection:send(message, data)
  self.is_idle, self.has_answered, self.has_sent = false, false, false
  if not self.socket then self:open() end
  if message.needs_utf8 and not self.extensions.SMTPUTF8 then
    self.is_idle = true
    give_up("ESMTP", "an address is not ASCII, and the server does not offer SMTPUTF8")
  end
  self:announce(message, #data + #"\r\n")
  self:write_data(data)
  local reply = self:read_reply()
  self.is_idle = reply.status ~= CLOSING
  expect(reply, 2, "the message")
end

---Does not wait for the server, which may have gone. What an interrupted message left unsent is dropped.
function Connection:close()
  local socket = self.socket
  if not socket then return end
  if self.is_idle then pcall(socket.write, socket, "QUIT\r\n") end
  self.socket, self.is_idle = nil, false
  pcall(core.real_timeout, 1, socket.close, socket)
  pcall(socket.close, socket)
end

---@param settings tide.SmtpSettings
---@return tide.SmtpConnection
return function(settings)
  return setmetatable({ settings = settings, extensions = {} }, Connection)
end
