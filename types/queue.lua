---@meta tide.ext.sqlite
-- luacheck: ignore 241 (the tables that stand for classes are never read)

---A connection to an SQLite file, on a thread of its own. Calls are carried out in the order they were made.
---@class tide.Database
local Database = {}

---Waits. Runs one statement that needs no transaction.
---@param sql string
---@param ... string|integer|nil its parameters
---@return table[] rows
---@return integer changes
function Database:query(sql, ...) end

---Waits until one statement is committed, along with the others that were waiting.
---@param sql string
---@param ... string|integer|nil its parameters
---@return table[] rows
---@return integer changes
function Database:change(sql, ...) end

---Waits until several statements are committed.
---@param sql string
function Database:script(sql) end

function Database:close() end

---@class tide.ext.sqlite
local sqlite = {}

---The file is opened by the first call.
---@param path string
---@return tide.Database
function sqlite.open(path) end

return sqlite
