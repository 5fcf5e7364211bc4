-- The kinds of wait in `tide.process`. spec/core/waiting_spec.lua describes the format.
local assert = require "luassert"
local process = require "tide.process"
local script = require "spec.support.script"

local folder, marks = nil, 0

return {
  ["process.run"] = function()
    folder, marks = folder or script.temp_dir(), marks + 1
    local path = folder .. "/" .. marks
    return {
      call = function() return process.run({ "tee", path }, { stdin = "text" }) end,
      check = function(...) assert.same({ { code = 0, stdout = "text", stderr = "" } }, { ... }) end,
      check_unstarted = function() assert.is_nil((io.open(path))) end,
    }
  end,
  ["child:wait"] = function()
    local child = process.spawn { "sh", "-c", "exit 3" }
    return {
      call = function() return child:wait() end,
      check = function(...) assert.same({ { code = 3 } }, { ... }) end,
      close = function() child:close() end,
    }
  end,
  ["a read of a child's output"] = function()
    local child = process.spawn { "echo", "text" }
    return {
      call = function() return child.stdout:read() end,
      check = function(...) assert.same({ "text" }, { ... }) end,
      close = function() child:close() end,
    }
  end,
  ["process.stdout:write"] = function()
    return {
      is_ready = true,
      call = function() return process.stdout:write("") end,
      check = function(...) assert.same({ process.stdout }, { ... }) end,
    }
  end,
  ["signals:wait"] = function()
    return {
      call = function() return process.signals:wait("USR2") end,
      release = function() process.signals:emit("USR2", "USR2") end,
      check = function(...) assert.same({ "USR2" }, { ... }) end,
      check_unstarted = function() assert.equal(0, process.signals:listener_count("USR2")) end,
    }
  end,
}
