---Digests and signatures, for webhooks. See docs/crypto.md.
require "tide"

---@type tide.ext.crypto
local part = require "tide.internal.part"("crypto", "cryptography", "libssl-dev")()

---@class tide.crypto
return { hash = part.hash, hmac = part.hmac, equal = part.equal, random = part.random }
