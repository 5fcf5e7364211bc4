-- The kinds of wait in `tide.fs`. spec/core/waiting_spec.lua describes the format.
local assert = require "luassert"
local lfs = require "lfs"
local script = require "spec.support.script"
local fs = require "tide.fs"

local TEXT = "one\ntwo\n"
local READS = { read = true, read_some = true, lines = true }
local root, folders = nil, 0

local function content(path)
  local file <close> = io.open(path)
  return file and file:read("a")
end

-- A new folder that holds `file` and a `link` to it. `new` names nothing yet.
local function fixture()
  root, folders = root or script.temp_dir(), folders + 1
  local dir = root .. "/" .. folders
  local paths = { dir = dir, file = dir .. "/file", link = dir .. "/link", new = dir .. "/new" }
  assert(lfs.mkdir(dir))
  local file <close> = assert(io.open(paths.file, "w"))
  assert(file:write(TEXT))
  assert(lfs.link("file", paths.link, true))
  return paths
end

local function snapshot(paths)
  local names = {}
  for name in lfs.dir(paths.dir) do
    names[name] = true
  end
  local file = lfs.attributes(paths.file) or {}
  return { names, content(paths.file), file.permissions, file.modification }
end

local function field(name)
  return function(result) return result[name] end
end

local function content_of(path)
  return function() return content(path) end
end

local function attribute(path, name)
  return function() return (lfs.symlinkattributes(path, name)) end
end

local function first_item(iterate)
  return function(path)
    local step, state, first, closer = iterate(path)
    local _ <close> = closer
    return step(state, first)
  end
end

-- Each gives the arguments, the value to expect, and how to get at that value if it is not the first result.
local calls = {
  read_file = function(at) return { at.file }, TEXT end,
  write_file = function(at) return { at.file, "new" }, "new", content_of(at.file) end,
  append_file = function(at) return { at.file, "more" }, TEXT .. "more", content_of(at.file) end,
  stat = function(at) return { at.link }, #TEXT, field("size") end,
  lstat = function(at) return { at.link }, "link", field("type") end,
  exists = function(at) return { at.file }, true end,
  readdir = function(at) return { at.dir }, { "file", "link" } end,
  mkdir = function(at) return { at.new }, "directory", attribute(at.new, "mode") end,
  rm = function(at) return { at.file }, nil, attribute(at.file, "mode") end,
  rename = function(at) return { at.file, at.new }, TEXT, content_of(at.new) end,
  copy_file = function(at) return { at.file, at.new }, TEXT, content_of(at.new) end,
  realpath = function(at) return { at.link }, "/file", function(path) return path:match("/%a+$") end end,
  readlink = function(at) return { at.link }, "file" end,
  symlink = function(at) return { "file", at.new }, "link", attribute(at.new, "mode") end,
  chmod = function(at) return { at.file, tonumber("700", 8) }, "rwx------", attribute(at.file, "permissions") end,
  utime = function(at) return { at.file, 5000, 5000 }, 5, attribute(at.file, "modification") end,
  mkdtemp = function(at) return { at.new }, "directory", function(path) return lfs.attributes(path, "mode") end end,
  open = function(at)
    return { at.new, "w" }, "", function(file)
      file:close()
      return content(at.new)
    end
  end,
}

local iterators = {
  lines = function(at) return { at.file }, "one" end,
  walk = function(at) return { at.dir }, at.file end,
}

local methods = {
  read = function() return { "l" }, "one" end,
  lines = function() return {}, "one" end,
  read_some = function() return {}, TEXT end,
  seek = function() return { "end" }, #TEXT end,
  stat = function() return {}, #TEXT, field("size") end,
  truncate = function(at) return { 3 }, "one", content_of(at.file) end,
  sync = function(at) return {}, TEXT, content_of(at.file) end,
}

local function identity(value)
  return value
end

local function kind_of(open, describe)
  return function()
    local paths = fixture()
    local before = snapshot(paths)
    local args, expected, observe = describe(paths)
    local case = open(paths)
    local call = case.call
    function case.call(callback)
      local all = { table.unpack(args) }
      all[#all + 1] = callback
      return call(table.unpack(all))
    end
    function case.check(...)
      assert.same(expected, (observe or identity)(...))
    end
    function case.check_unstarted()
      assert.same(before, snapshot(paths))
    end
    return case
  end
end

local kinds = {}
for name, describe in pairs(calls) do
  kinds["fs." .. name] = kind_of(function() return { call = fs[name], takes_callback = true } end, describe)
end
for name, describe in pairs(iterators) do
  kinds["fs." .. name] = kind_of(function() return { call = first_item(fs[name]) } end, describe)
end
for name, describe in pairs(methods) do
  kinds["file:" .. name] = kind_of(function(paths)
    local file = fs.open(paths.file, "r+")
    local method = name == "lines" and file:lines() or file[name]
    return {
      call = function(...) return method(file, ...) end,
      consumes = READS[name],
      close = function() file:close() end,
    }
  end, describe)
end

local function writing(data)
  return function()
    local path = fixture().new
    local file = fs.open(path, "w")
    return {
      call = function() return file:write(data) end,
      check = function(result)
        assert.equal(file, result)
        assert.is_true(content(path) == data)
      end,
      check_unstarted = function() assert.equal("", content(path)) end,
      close = function() file:close() end,
    }
  end
end
kinds["file:write of a little"] = writing(TEXT)
kinds["file:write of a lot"] = writing(TEXT:rep(100000))

return kinds
