---JSON that keeps integers exact, and `[]` apart from `{}`. See docs/json.md.
require "tide"

---@type tide.ext.json
local part = require "tide.internal.part"("json", "JSON", "libjansson-dev")()

---@class tide.json
return { encode = part.encode, decode = part.decode, array = part.array, null = part.null }
