-- A real mail server on loopback: aiosmtpd, with each message read back by Python's parser.
--
--   local server <close> = smtp.start(options)    has `url` and `port`; ends when it is closed or collected
--
-- Options:
--   tls           "starttls" or "implicit"; a client has to trust certificates.ca
--   certificate   certificates.good by default
--   user, secret  the only login that it accepts, and then requires; the secret is a password or a token
--   mechanisms    those offered, of "PLAIN", "LOGIN" and "XOAUTH2"; all by default
--   smtputf8      whether to offer it
--   delay         ms to wait before it takes each message
--   refuse        by a sender's or recipient's address, or "DATA": the reply, such as "550 no such user", or a list of
--                 replies for the first attempts, in which `false` accepts
--
-- server:messages() lists those taken so far, and server:next() gives them one by one. A message has:
--   sender, recipients, tls, smtputf8, raw    how it came
--   from, to, cc, reply_to                    lists of { name, address }
--   subject, time, headers                    `headers` has a list of values for each name, in lower case
--   text, html                                with LF between lines
--   attachments                               a list of { filename, content_type, charset, content }
--   types, defects                            the type of each part, and what the parser found wrong
-- server:logins() lists { mechanism, user, secret, tls }, and server:connections() is a count.
local certificates = require "spec.support.certificates"
local json = require "tide.json"
local script = require "spec.support.script"

local smtp = {}

local Server = {}
Server.__index = Server

local function from_hex(text)
  return (text:gsub("..", function(digits) return string.char(tonumber(digits, 16)) end))
end

local function records(server, kind)
  server.partial = (server.partial .. server.log:read("a")):gsub("[^\n]*\n?", function(line)
    if line:sub(-1) ~= "\n" then return nil end
    local record = json.decode(line)
    for _, attachment in ipairs(record.attachments or {}) do
      attachment.content, attachment.hex = from_hex(attachment.hex), nil
    end
    table.insert(server.records[record.kind], record)
    record.kind = nil
    return ""
  end)
  return table.move(server.records[kind], 1, #server.records[kind], 1, {})
end

function Server:messages()
  return records(self, "message")
end

function Server:next()
  local message = assert(self:messages()[self.taken + 1], "no further message has arrived")
  self.taken = self.taken + 1
  return message
end

function Server:logins()
  return records(self, "login")
end

function Server:connections()
  return #records(self, "connection")
end

function Server:close()
  if io.type(self.pipe) ~= "file" then return end
  os.execute(("kill %s 2>/dev/null"):format(self.pid))
  self.pipe:close()
end
Server.__close, Server.__gc = Server.close, Server.close

-- The server also ends if this process is killed.
local LAUNCH = "echo $$; exec setpriv --pdeathsig TERM /usr/bin/python3 -X utf8 %s %s %s </dev/null"

function smtp.start(options)
  options = options or {}
  options.certificate = options.certificate or options.tls and certificates.good
  local path = script.temp_dir() .. "/log"
  local log = assert(io.open(path, "w+"))
  local program = script.quote(script.root .. "/spec/support/smtp.py")
  local pipe = assert(io.popen(LAUNCH:format(program, script.quote(json.encode(options)), script.quote(path))))
  local server = setmetatable({
    pipe = pipe, pid = pipe:read("l"), log = log, partial = "", taken = 0,
    records = { message = {}, login = {}, connection = {} },
  }, Server)
  server.port = assert(tonumber(pipe:read("l")), "aiosmtpd did not start")
  server.url = ("%s://127.0.0.1:%d"):format(options.tls == "implicit" and "smtps" or "smtp", server.port)
  return server
end

return smtp
