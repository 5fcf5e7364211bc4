---@meta tide.ext.tls
-- luacheck: ignore 241 (the tables that stand for classes are never read)

---@class tide.TlsContext
local Context = {}

---Makes what `core.net.start_codec` takes, for one connection.
---@param server_name string? the name or address that a client expects
---@return userdata codec
function Context:codec(server_name) end

---@class tide.ext.tls
local tls = {}

---Loads the files that the settings name.
---@param settings tide.TlsOptions
---@param is_server boolean
---@return tide.TlsContext
function tls.context(settings, is_server) end

---The file of certificates that a client with no `ca` trusts.
---@return string
function tls.roots_file() end

---A string that changes whenever the file does, or nil if the file has changed too lately to tell.
---@param path string
---@return string?
function tls.stamp(path) end

return tls
