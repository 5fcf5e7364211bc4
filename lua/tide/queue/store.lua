---What the two stores have in common. A store only moves jobs between states, each move atomically; when and why is
---decided above it. Its errors are `retryable` if the store may come back.
local core = require "tide.core"

---@class tide.StoredJob
---@field id string
---@field attempt integer
---@field data string JSON
---@field policy string
---@field error string?

---@alias tide.Outcome
---| "done" # known for `ms` more
---| "retry" # waiting again in `ms`
---| "release" # waiting again at once, and the attempt does not count
---| "dead"
---| "spent" # dead, and the attempt does not count

---@class tide.Store
---@field add fun(self, id: string, data: string, policy: string, delay: integer): boolean
---@field take fun(self, count: integer, lease: integer, token: string): tide.StoredJob[] the longest due
---@field recover fun(self, lease: integer, token: string): tide.StoredJob[] at most one, whose lease has ended
---@field retake fun(self, lease: integer, token: string): tide.StoredJob[] those that have the token, with a new lease
---@field renew fun(self, id: string, token: string, lease: integer): boolean false if the token is no longer the job's
---@field finish fun(self, id: string, token: string, outcome: tide.Outcome, ms: integer, error: string?): boolean
---@field peek fun(self): number?, number? ms until a job is due, and until a lease ends; nil where there is none
---@field prune fun(self, count: integer): integer
---@field counts fun(self): { waiting: integer, delayed: integer, active: integer, dead: integer }
---@field state fun(self, id: string): string?
---@field dead fun(self): tide.StoredJob[]
---@field revive fun(self, id: string): boolean
---@field sleep fun(ms: number) by the clock that the store goes by
---@field close fun(self)

local store = { VERSION = 1 }

-- Some 30,000 years, which stands for "for good" and still leaves sums exact.
local LONGEST_MS = 10 ^ 15

---@param ms number
---@return integer
function store.whole_ms(ms)
  return math.ceil(math.max(0, math.min(ms, LONGEST_MS)))
end

---@param text string
function store.refuse(text)
  error(core.error("EFORMAT", text, { retryable = false }))
end

---@param version any
---@param place string
function store.check_version(version, place)
  if version == store.VERSION then return end
  store.refuse(("%s has format %s, and this tide reads only format %d"):format(place, version, store.VERSION))
end

---@param rows table[] each is an id, an attempt, the data, the policy and perhaps an error
---@return tide.StoredJob[]
function store.jobs_of(rows)
  for index, row in ipairs(rows) do
    rows[index] = { id = row[1], attempt = row[2], data = row[3], policy = row[4], error = row[5] or nil }
  end
  return rows
end

return store
