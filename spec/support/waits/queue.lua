-- The waits of `tide.queue`, on each store. spec/core/waiting_spec.lua describes the format.
local assert = require "luassert"
local queues = require "spec.support.queues"
local open = require("tide.queue").open

local kinds = {}

for engine, new_place in pairs(queues.places) do
  kinds["queue:add on " .. engine] = function()
    local queue = open(new_place())
    return {
      call = function() return select(2, queue:add("value")) end,
      check = assert.is_true,
      check_unstarted = function() assert.equal(0, queue:counts().waiting) end,
      close = function() queue:close() end,
    }
  end

  kinds["queue:process on " .. engine] = function()
    local queue, seen = open(new_place()), nil
    queue:add("value")
    return {
      call = function() queue:process({ until_empty = true }, function(data) seen = data end) end,
      check = function() assert.equal("value", seen) end,
      check_unstarted = function() assert.is_nil(seen) end,
      close = function() queue:close() end,
    }
  end
end

return kinds
