---@meta

---@class tide.core
local core = {}

---@return integer? columns nil unless stderr is a terminal
function core.terminal_width() end

return core
