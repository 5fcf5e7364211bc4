---What runs on the Redis server, in its Lua 5.1: every move of a job, atomic and by the server's clock. Times are in
---microseconds, so that jobs keep the order in which they were added. docs/queue.md has the format.
---
---A server that is out of memory refuses a script only if its first write could use more. So the moves of a worker
---begin with a removal, and a full server can still be drained.
return ("local FORMAT = '%d'\n"):format(require("tide.queue.store").VERSION) .. [[
local version, data, policies, attempts, tokens, errors, waiting, active, done, dead = unpack(KEYS)
local call = redis.call
local time = call("TIME")
local now = time[1] * 1000000 + time[2]

local function later(ms) return now + ms * 1000 end

local function row(id, attempt)
  return { id, tonumber(attempt), call("HGET", data, id), call("HGET", policies, id) or "", call("HGET", errors, id) }
end

local function claim(from, count, lease, token)
  local rows = {}
  for index, id in ipairs(call("ZRANGEBYSCORE", from, "-inf", now, "LIMIT", 0, count)) do
    call("ZREM", from, id)
    call("ZADD", active, later(lease), id)
    call("HSET", tokens, id, token)
    rows[index] = row(id, call("HINCRBY", attempts, id, 1))
  end
  return rows
end

local function due_in(set)
  local first = call("ZRANGE", set, 0, 0, "WITHSCORES")[2]
  return first and math.ceil((first - now) / 1000) or false
end

local moves = {}

function moves.open()
  if call("TYPE", version).ok == "string" then return call("GET", version) end
  return call("EXISTS", unpack(KEYS)) == 0 and FORMAT
end

function moves.add(id, text, policy, delay)
  local known_until = call("ZSCORE", done, id)
  if known_until and tonumber(known_until) > now or call("HSETNX", data, id, text) == 0 then return 0 end
  call("SETNX", version, FORMAT)
  if known_until then call("ZREM", done, id) end
  if policy ~= "" then call("HSET", policies, id, policy) end
  call("ZADD", waiting, later(delay), id)
  return 1
end

function moves.take(count, lease, token) return claim(waiting, count, lease, token) end

function moves.recover(lease, token) return claim(active, 1, lease, token) end

function moves.renew(id, token, lease)
  if call("HGET", tokens, id) ~= token then return 0 end
  call("ZREM", active, id)
  call("ZADD", active, later(lease), id)
  return 1
end

function moves.retake(lease, token)
  local rows = {}
  for _, id in ipairs(call("ZRANGE", active, 0, -1)) do
    if moves.renew(id, token, lease) == 1 then rows[#rows + 1] = row(id, call("HGET", attempts, id)) end
  end
  return rows
end

function moves.finish(id, token, outcome, ms, text)
  if call("HGET", tokens, id) ~= token then return 0 end
  call("HDEL", tokens, id)
  call("ZREM", active, id)
  if outcome == "done" then
    for _, hash in ipairs({ data, policies, attempts }) do call("HDEL", hash, id) end
    if ms ~= "0" then call("ZADD", done, later(ms), id) end
    return 1
  end
  if outcome == "release" or outcome == "spent" then call("HINCRBY", attempts, id, -1) end
  local is_dead = outcome == "dead" or outcome == "spent"
  if is_dead then call("HSET", errors, id, text) end
  call("ZADD", is_dead and dead or waiting, later(ms), id)
  return 1
end

function moves.peek() return { due_in(waiting), due_in(active) } end

function moves.prune(count)
  local expired = math.min(call("ZCOUNT", done, "-inf", now), tonumber(count))
  return expired > 0 and call("ZREMRANGEBYRANK", done, 0, expired - 1) or 0
end

function moves.counts()
  local due = call("ZCOUNT", waiting, "-inf", now)
  return { due, call("ZCARD", waiting) - due, call("ZCARD", active), call("ZCARD", dead) }
end

function moves.state(id)
  for name, set in pairs({ waiting = waiting, active = active, dead = dead }) do
    if call("ZSCORE", set, id) then return name end
  end
  return tonumber(call("ZSCORE", done, id) or 0) > now and "done"
end

function moves.dead()
  local rows = {}
  for index, id in ipairs(call("ZRANGE", dead, 0, -1)) do rows[index] = row(id, call("HGET", attempts, id)) end
  return rows
end

function moves.revive(id)
  if call("ZREM", dead, id) == 0 then return 0 end
  call("HDEL", attempts, id)
  call("HDEL", errors, id)
  call("ZADD", waiting, now, id)
  return 1
end

return moves[ARGV[1] ](unpack(ARGV, 2))
]]
