-- What the specs of files share. Everything here blocks, and uses nothing of tide.
local assert = require "luassert"
local lfs = require "lfs"
local script = require "spec.support.script"

local disk = {}

function disk.put(path, data)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(data))
  return path
end

-- The content, or nil if there is no such file.
function disk.get(path)
  local file <close> = io.open(path, "rb")
  return file and file:read("a")
end

function disk.names(folder)
  local names = {}
  for name in lfs.dir(folder) do
    names[#names + 1] = name ~= "." and name ~= ".." and name or nil
  end
  table.sort(names)
  return names
end

-- Runs a command, with each %s replaced by a quoted word, and returns what it printed.
function disk.shell(command, ...)
  local words = { ... }
  for i, word in ipairs(words) do
    words[i] = script.quote(word)
  end
  local pipe = assert(io.popen(command:format(table.unpack(words))))
  local output = pipe:read("a")
  assert(pipe:close())
  return (output:gsub("\n$", ""))
end

function disk.fifo(path)
  disk.shell("mkfifo %s", path)
  return path
end

function disk.descriptors()
  return #disk.names("/proc/self/fd")
end

-- Bytes of every value, in which a piece that is out of place shows.
function disk.bytes(count)
  local pieces = {}
  for i = 1, count // 1021 + 1 do
    pieces[i] = string.pack("<I4", i) .. string.char(i % 256):rep(1017)
  end
  return table.concat(pieces):sub(1, count)
end

disk.is_root = disk.shell("id -u") == "0"
-- For `under`: without its capabilities, root is bound by permissions like anyone else.
disk.unprivileged = disk.is_root and "setpriv --bounding-set=-all --inh-caps=-all" or nil

local PRELUDE = [[
local tide, fs, dns = require "tide", require "tide.fs", require "tide.dns"
local function code_of(...) local ok, err = pcall(...) return ok and "ok" or err.code or err end
]]

-- Runs a script that has `tide`, `fs`, `dns` and `code_of(fn, ...)`, by default in a new folder.
function disk.try(source, options)
  options = options or {}
  options.cwd = options.cwd or script.temp_dir()
  options.timeout = options.timeout or 120
  return script.run(PRELUDE .. source, options)
end

-- The same for one that has to succeed. Returns its output, with a space for each tab or newline, and its stderr.
function disk.run(source, options)
  local result = disk.try(source, options)
  assert.equal(0, result.code, result.stderr)
  return (result.stdout:gsub("\n$", ""):gsub("%s", " ")), result.stderr
end

return disk
