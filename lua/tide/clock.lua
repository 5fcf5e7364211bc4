---A virtual clock for tests. See docs/testing.md.
require "tide"
local core = require "tide.core"

---@class tide.clock
return {
  virtual = core.clock.virtual,
  real = core.clock.real,
  advance = core.clock.advance,
}
