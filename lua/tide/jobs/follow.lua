local core = require "tide.core"

---Passes on a function's results. As for a task, a promise that is the only one stands for its own.
---@param ... any
---@return any ...
return function(...)
  local first = ...
  if type(first) == "userdata" and select("#", ...) == 1 and rawequal(core.resolve(first), first) then
    return (first --[[@as tide.Promise]]):await()
  end
  return ...
end
