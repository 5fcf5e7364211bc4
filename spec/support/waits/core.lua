-- The kinds of wait in `tide` itself. spec/core/waiting_spec.lua describes the format.
local assert = require "luassert"
local clock = require "tide.clock"
local loop = require "spec.support.loop"
local tide = require "tide"

local function check_values(...)
  assert.same({ "first", "second" }, { ... })
end

local function check_nothing(...)
  assert.equal(0, select("#", ...))
end

-- A wait for a promise, inside whatever `enter(fn)` sets up around it.
local function awaiting(enter)
  return function()
    local promise, resolve = loop.deferred()
    local entered = false
    local function await()
      entered = true
      return promise:await()
    end
    return {
      call = function()
        if enter then
          return enter(await)
        end
        return promise:await()
      end,
      release = function() resolve("first", "second") end,
      check = check_values,
      check_unstarted = function() assert.is_false(entered) end,
    }
  end
end

local function listening(call)
  return function()
    local emitter = tide.emitter()
    return {
      call = function() return call(emitter) end,
      release = function() emitter:emit("event", "first", "second") end,
      check = check_values,
      close = function() assert.same({}, emitter:event_names()) end,
    }
  end
end

return {
  sleep = function()
    return { call = function() return tide.sleep(2) end, check = check_nothing }
  end,
  sleep_until = function()
    return { call = function() return tide.sleep_until(tide.time() + 2) end, check = check_nothing }
  end,
  ["clock.advance"] = function()
    clock.virtual()
    return { call = function() return clock.advance(2) end, check = check_nothing, close = clock.real }
  end,
  await = awaiting(),
  scope = awaiting(tide.scope),
  timeout = awaiting(function(fn) return tide.timeout(loop.HOUR, fn) end),
  ["emitter:wait"] = listening(function(emitter) return emitter:wait("event") end),
  ["emitter:stream"] = listening(function(emitter)
    local step, state, first, closer = emitter:stream("event")
    local _ <close> = closer
    return select(2, step(state, first))
  end),
}
