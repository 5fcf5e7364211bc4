-- The wait for a mail server. spec/core/waiting_spec.lua describes the format.
local assert = require "luassert"
local mail = require "tide.mail"
local smtp = require "spec.support.smtp"

local server

return {
  ["transport:send"] = function()
    server = server or smtp.start()
    local transport, before = mail.transport(server.url), #server:messages()
    return {
      call = function() return (transport:send({ from = "ann@tide.test", to = "bob@tide.test" })) end,
      check = function(result)
        assert.same({ result.message_id }, server:messages()[before + 1].headers["message-id"])
      end,
      check_unstarted = function() assert.equal(before, #server:messages()) end,
      close = function() transport:close() end,
    }
  end,
}
