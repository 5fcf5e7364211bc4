---The parts of tide that need a library of their own, and so load on first use.
local core = require "tide.core"

---Returns a function that gives the part's module.
---@param name string as in `tide.ext.NAME`
---@param purpose string what needs it, for the error
---@param debian_package string
---@return fun(): table
return function(name, purpose, debian_package)
  local module_name, module = "tide.ext." .. name, nil
  return function()
    if module then return module end
    if not package.preload[module_name] and not package.searchpath(module_name, package.cpath) then
      local text = ("tide was built without %s; install %s (as Debian names it) and build tide again")
      error(core.error("ENOTSUP", text:format(purpose, debian_package), { retryable = false }))
    end
    module = require(module_name)
    return module
  end
end
