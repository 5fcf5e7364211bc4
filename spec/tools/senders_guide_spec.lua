local fs, http, process = require "tide.fs", require "tide.http", require "tide.process"
local script = require "spec.support.script"

require("tide.busted").timeout(60000)

describe("the code of the guide to senders:", function()
  local folder

  setup(function()
    folder = script.temp_dir()
    for code in fs.read_file("docs/senders.md"):gmatch("```lua\n(.-)```") do
      fs.write_file(folder .. "/" .. assert(code:match("^%-%- (%S+%.lua)"), "a block has no name"), code)
    end
  end)

  -- Gives the output, and the texts that the webhook took.
  local function run_against(answer, ...)
    local taken = {}
    local server <close> = http.serve(function(request)
      local text = request:json().text or request:json().event
      local refusal = answer(text)
      if not refusal then table.insert(taken, text) end
      return refusal or "ok"
    end)
    local result = process.run({
      "env", ("WEBHOOK_URL=http://%s:%d/"):format(server:address()),
      "LUA_PATH=" .. script.root .. "/lua/?.lua", "LUA_CPATH=" .. script.build .. "/?.so", script.interpreter, ...,
    }, { cwd = folder })
    table.sort(taken)
    return result.stdout .. result.stderr, taken
  end

  it("one.lua posts its message", function()
    assert.same({ "", { "The backup is done" } }, { run_against(function() end, "one.lua") })
  end)

  it("many.lua retries a 429, escapes, and reports a refusal", function()
    fs.write_file(folder .. "/lines.txt", "<!channel>\nbad\nbusy\n")
    local statuses = { bad = { 400 }, busy = { 429, 503 } }
    local output, taken = run_against(function(text)
      local status = table.remove(statuses[text] or {}, 1)
      return status and { status = status }
    end, "many.lua", "lines.txt")
    assert.same({ "&lt;!channel&gt;", "busy" }, taken)
    assert.matches("^line 2: EHTTP[^\n]*400[^\n]*\n$", output)
  end)

  it("durable.lua sends only the new lines in a second run", function()
    fs.write_file(folder .. "/events.txt", "a\na\n")
    assert.same({ "", { "a", "a" } }, { run_against(function() end, "durable.lua", "events.txt") })
    fs.append_file(folder .. "/events.txt", "b\n")
    assert.same({ "", { "b" } }, { run_against(function() end, "durable.lua", "events.txt") })
  end)

  it("the sender passes its spec", function()
    local result = script.run('require "busted.runner" { standalone = false }', {
      cwd = folder,
      args = { "--ignore-lua", "--helper=tide.busted", "sender_spec.lua" },
    })
    assert.matches("3 successes / 0 failures / 0 errors", result.stdout .. result.stderr)
  end)
end)
