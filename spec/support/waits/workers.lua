-- The kinds of wait in `tide.workers`. spec/core/waiting_spec.lua describes the format.
local assert = require "luassert"
local script = require "spec.support.script"
local workers = require "tide.workers"

local folder, marks = nil, 0

local function leave_mark(path)
  io.open(path, "w"):close()
  return "marked", 2
end

local function marking(run, close)
  folder, marks = folder or script.temp_dir(), marks + 1
  local path = folder .. "/" .. marks
  return {
    call = function() return run(leave_mark, path) end,
    check = function(...) assert.same({ "marked", 2 }, { ... }) end,
    check_unstarted = function() assert.is_nil((io.open(path))) end,
    close = close,
  }
end

return {
  ["workers.run"] = function() return marking(workers.run) end,
  ["pool:run"] = function()
    local pool = workers.pool { size = 1 }
    return marking(function(...) return pool:run(...) end, function() pool:close() end)
  end,
}
