---@meta tide.ext.crypto

---@alias tide.Encoding "hex"|"base64"|"raw"

---@class tide.ext.crypto
local crypto = {}

---@param algorithm string such as "sha256"
---@param data string
---@param encoding tide.Encoding?
---@return string
function crypto.hash(algorithm, data, encoding) end

---@param algorithm string such as "sha256"
---@param key string
---@param data string
---@param encoding tide.Encoding?
---@return string
function crypto.hmac(algorithm, key, data, encoding) end

---Compares in a time that does not depend on where they differ.
---@param a string
---@param b string
---@return boolean
function crypto.equal(a, b) end

---@param count integer
---@return string bytes
function crypto.random(count) end

---@param data string
---@param line_separator string? goes between lines of 76 characters
---@return string
function crypto.base64(data, line_separator) end

return crypto
