---@meta tide.ext.cares
-- luacheck: ignore 241 (the tables that stand for classes are never read)

---@alias tide.RecordType "A"|"AAAA"|"CNAME"|"MX"|"TXT"|"NS"|"SRV"|"SOA"|"PTR"|"CAA"
---@alias tide.RecordsCallback fun(err: tide.Error?, records: any)

---@class tide.MxRecord
---@field type "MX"
---@field exchange string
---@field priority integer

---@class tide.SrvRecord
---@field type "SRV"
---@field name string
---@field port integer
---@field priority integer
---@field weight integer

---@class tide.SoaRecord
---@field nsname string
---@field hostmaster string
---@field serial integer
---@field refresh integer
---@field retry integer
---@field expire integer
---@field minttl integer

---@class tide.CaaRecord
---@field type "CAA"
---@field critical integer
---@field [string] string the record's value, under its tag

---@class tide.Resolver
local Resolver = {}

---Asks for the records of a name. Waits, unless it is given a callback.
---@param name string
---@param record_type "A"|"AAAA"|"CNAME"|"NS"|"PTR"|nil
---@return string[]
---@overload fun(self: tide.Resolver, name: string, record_type: "MX"): tide.MxRecord[]
---@overload fun(self: tide.Resolver, name: string, record_type: "TXT"): string[][]
---@overload fun(self: tide.Resolver, name: string, record_type: "SRV"): tide.SrvRecord[]
---@overload fun(self: tide.Resolver, name: string, record_type: "SOA"): tide.SoaRecord
---@overload fun(self: tide.Resolver, name: string, record_type: "CAA"): tide.CaaRecord[]
---@overload fun(self: tide.Resolver, name: string, callback: tide.RecordsCallback): tide.Request
---@overload fun(self: tide.Resolver, name: string, type: tide.RecordType?, fn: tide.RecordsCallback?): tide.Request
function Resolver:resolve(name, record_type) end

---Asks for the names of an address. Waits, unless it is given a callback.
---@param address string
---@return string[]
---@overload fun(self: tide.Resolver, address: string, callback: tide.RecordsCallback?): tide.Request
function Resolver:reverse(address) end

---@class tide.ext.cares
local cares = {}

---@param servers string as in "1.2.3.4:53,[::1]:53", or "" for the system's
---@param timeout number
---@param tries integer
---@param has_real_deadlines boolean whether a virtual clock leaves them alone
---@return tide.Resolver
function cares.resolver(servers, timeout, tries, has_real_deadlines) end

return cares
