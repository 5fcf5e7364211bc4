---Whether a value, which a script may have raised, is one of tide's errors and has this code.
---@param value any
---@param code string
---@return boolean
return function(value, code)
  local metatable = getmetatable(value)
  return type(metatable) == "table" and metatable.__name == "tide.error" and value.code == code
end
