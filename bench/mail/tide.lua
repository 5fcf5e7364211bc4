local tide, jobs, mail = require "tide", require "tide.jobs", require "tide.mail"

local HTML = ('<tr><td class="name">Widget, blue</td><td class="price">19.99</td></tr>\n'):rep(280)
local FILE = ("\0\1\254\255 report"):rep(95000)

local function short(n)
  return { from = "Shop <shop@example.com>", to = "ann@example.com", subject = "Order " .. n, text = "On its way." }
end

local function rich(n)
  return {
    from = "Shop <shop@example.com>", to = "Zoë <zoe@example.com>, bob@example.com", bcc = "log@example.com",
    subject = "Grüße zur Bestellung " .. n, text = ("Vielen Dank für Ihre Bestellung.\n"):rep(30), html = HTML,
  }
end

local function attached(n)
  local message = short(n)
  message.attachments = { { filename = "report.pdf", content = FILE } }
  return message
end

local function sending(connections, make)
  return function(count, port)
    local transport <close> = mail.transport("smtp://127.0.0.1:" .. port, { connections = connections })
    local started, work = 0, 0
    local function numbers()
      started = started + 1
      return started <= count and started or nil
    end
    jobs.each(numbers, { concurrency = connections }, function(n)
      if transport:send(make(n)).message_id then work = work + 1 end
    end)
    return work
  end
end

require("bench.harness.workload")({
  short_1 = sending(1, short), short_5 = sending(5, short), rich = sending(5, rich), attached = sending(5, attached),
}, tide.now)
