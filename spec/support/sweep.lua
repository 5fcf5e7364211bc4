-- Usage: sweep.lua SOURCE FAILURES THEN
-- SOURCE returns a function that does some work and checks its results. This calls it in one fresh Lua state after
-- another, each time one allocation later making FAILURES allocations in a row fail, until the work ends before that
-- point. THEN is "recover" or "close". It prints each point before it tries it, and raises at the first fault.
local lfs = require "lfs"
local scarce = require "spec.scarce"

local source, failures, afterwards = arg[1], tonumber(arg[2]), arg[3]

local TRIAL = [[
  local source, skip, failures, afterwards = %q, %d, %d, %q
  local work = assert(load(source, "=work"))()

  fail_memory(skip, failures)
  local ok, err = pcall(work)
  if afterwards == "close" then
    return
  end
  restore_memory()

  local function is_about_memory(value)
    return tostring(value):find("memory") or type(value) == "table" and is_about_memory(value.cause)
  end
  if not ok and not is_about_memory(err) then
    return "the work failed with: " .. tostring(err)
  end

  -- What the failed work left behind may run, or be reported, once more. After that all is as new.
  local tide = require "tide"
  ok, err = pcall(tide.run)
  if not ok and not is_about_memory(err) then
    return "the next run failed with: " .. tostring(err)
  end
  ok, err = pcall(work)
  if not ok then
    return "with its memory back, the work failed with: " .. tostring(err)
  end
]]

local function open_descriptors()
  local count = 0
  for _ in lfs.dir("/proc/self/fd") do
    count = count + 1
  end
  return count
end

-- A pool thread may close a descriptor a little after the state has closed.
local function descriptors_fall_to(limit)
  local deadline = os.time() + 10
  repeat until open_descriptors() <= limit or os.time() > deadline
  return open_descriptors() <= limit
end

local function try(skip, count)
  local failed, fault = scarce.run(TRIAL:format(source, skip, count, afterwards))
  assert(not fault, fault)
  return failed > 0
end

-- The first state also opens what libuv keeps for the whole process.
try(0, 0)
local descriptors = open_descriptors()

io.stdout:setvbuf("line")
for skip = 0, math.huge do
  print(skip)
  if not try(skip, failures) then
    break
  end
  assert(descriptors_fall_to(descriptors), "a descriptor was left open")
end
