-- What the specs that run the loop in their own process share.
local assert = require "luassert"
local system = require "system"
local tide = require "tide"

local loop = {}

-- A delay that no spec waits out.
loop.HOUR = 3600 * 1000

-- Calls `fn`, which has to raise, and returns what it raised.
function loop.failure(fn, ...)
  local ok, err = pcall(fn, ...)
  assert.is_false(ok, "no error was raised")
  return err
end

function loop.assert_code(code, err)
  assert.equal(code, type(err) == "table" and err.code, tostring(err))
end

-- Calls `fn`, which has to raise an error with this code, and returns that error.
function loop.raises(code, fn, ...)
  local err = loop.failure(fn, ...)
  loop.assert_code(code, err)
  return err
end

function loop.assert_mentions(text, value)
  assert.matches(text, tostring(value), 1, true)
end

-- Returns a function that notes its argument, and the list of the notes.
function loop.log()
  local seen = {}
  return function(note)
    seen[#seen + 1] = note
  end, seen
end

-- Returns the list of what `tide.events` emits under this name from now on.
function loop.collect(name)
  local log, seen = loop.log()
  tide.events:on(name, log)
  return seen
end

-- Keeps the thread busy for this much real time.
function loop.spin(ms)
  local start = system.monotime()
  repeat until (system.monotime() - start) * 1000 >= ms
end

-- "file:line" of the caller, or of a line that far from it.
function loop.line(offset)
  local info = debug.getinfo(2, "Sl")
  return info.short_src .. ":" .. info.currentline + (offset or 0)
end

-- A value for a `<close>` variable, which calls `fn(...)`.
function loop.guard(fn, ...)
  local args = table.pack(...)
  return setmetatable({}, {
    __close = function()
      fn(table.unpack(args, 1, args.n))
    end,
  })
end

-- A pending promise, and the functions that resolve and reject it.
function loop.deferred()
  local resolve, reject
  local promise = tide.promise(function(...)
    resolve, reject = ...
  end)
  return promise, resolve, reject
end

-- Waits until the immediates of this turn have come round.
function loop.turn()
  tide.promise(function(resolve)
    tide.set_immediate(resolve)
  end):await()
end

-- A task's function that waits until it is cancelled.
function loop.idle()
  tide.sleep(loop.HOUR)
end

-- Runs `fn` in a task that is already cancelled, and returns or raises what it does.
function loop.in_cancelled_task(fn)
  local outcome
  local task = tide.spawn(function()
    pcall(loop.idle)
    outcome = table.pack(pcall(fn))
  end)
  task:cancel()
  tide.all_settled({ task }):await()
  if not outcome[1] then
    error(outcome[2], 0)
  end
  return table.unpack(outcome, 2, outcome.n)
end

-- Values that have to arrive unchanged, whoever raises them.
function loop.each_raised_value(fn)
  local values = table.pack("text", { code = "MINE" }, 42, false, nil, print)
  for index = 1, values.n do
    fn(values[index])
  end
end

return loop
