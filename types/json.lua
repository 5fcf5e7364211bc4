---@meta tide.ext.json

---@class tide.ext.json
---@field null lightuserdata JSON's null
local json = {}

---@param value any
---@param options { indent: integer|boolean?, sort_keys: boolean? }?
---@return string
function json.encode(value, options) end

---@param text string
---@return any
function json.decode(text) end

---Marks a table as an array, so that it is written as one even when it is empty.
---@generic T: table
---@param list T?
---@return T
function json.array(list) end

return json
