-- From this folder: busted --lua=lua5.4 --helper=tide.busted reminders_spec.lua
local tide, clock = require "tide", require "tide.clock"
local reminders = require "reminders"

describe("send_all", function()
  local start, sent_at

  -- Minutes of delays and timeouts pass in no real time.
  before_each(function()
    clock.virtual()
    start, sent_at = tide.now(), {}
  end)

  local function send(user)
    sent_at[user] = tide.now() - start
  end

  it("sends 10 a second", function()
    local users = {}
    for i = 1, 600 do
      users[i] = "user" .. i
    end
    assert.same({}, reminders.send_all(users, send))
    assert.same({ 0, 1000, 59000 }, { sent_at.user10, sent_at.user11, sent_at.user600 })
  end)

  it("waits for as long as the service asks", function()
    reminders.send_all({ "ada", "bo" }, function(user)
      if tide.now() - start < 60000 then error { status = 429, retry_after = 60000 } end
      send(user)
    end)
    assert.same({ ada = 60000, bo = 60000 }, sent_at)
  end)

  it("gives up on a send that always hangs, and goes on with the others", function()
    local failures = reminders.send_all({ "ada", "bo" }, function(user)
      if user == "ada" then tide.sleep(math.huge) end
      send(user)
    end)
    assert.same({ 1, "ada", "ETIMEDOUT" }, { #failures, failures[1].user, failures[1].error.code })
    assert.same({ bo = 0 }, sent_at)
  end)

  it("lets a send finish when it is cancelled", function()
    local task = tide.spawn(reminders.send_all, { "ada" }, function(user)
      tide.sleep(2000)
      send(user)
    end)
    clock.advance(1000)
    task:cancel()
    assert.is_false(pcall(task.await, task))
    assert.same({ ada = 2000 }, sent_at)
  end)
end)
