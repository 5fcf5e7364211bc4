---Sending mail over SMTP. See docs/mail.md.
require "tide"

---@class tide.mail
return { transport = require "tide.mail.transport" }
