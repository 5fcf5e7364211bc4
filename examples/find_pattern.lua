-- A function that starts some work and returns an emitter. Callbacks never run before the call that took them has
-- returned, so the caller can add its listeners afterwards and miss nothing.
-- Usage: lua5.4 find_pattern.lua [pattern files...]
local tide, fs = require "tide", require "tide.fs"

local function find_pattern(files, pattern)
  local emitter = tide.emitter()
  for _, file in ipairs(files) do
    fs.read_file(file, function(err, text)
      if err then
        return emitter:emit("error", err)
      end
      emitter:emit("fileread", file)
      for match in text:gmatch(pattern) do
        emitter:emit("found", file, match)
      end
    end)
  end
  return emitter
end

local samples = arg[0]:gsub("[^/]+$", "data/")
local files = arg[2] and { table.unpack(arg, 2) } or { samples .. "fileA.txt", samples .. "fileB.json", "fileC.md" }

local function name_of(file)
  return arg[2] and file or file:match("[^/]+$")
end

find_pattern(files, arg[1] or "hello %w+")
  :on("fileread", function(file)
    print(name_of(file) .. " was read")
  end)
  :on("found", function(file, match)
    print("Matched " .. match .. " in file " .. name_of(file))
  end)
  :on("error", function(err)
    print("Error emitted: " .. err.message)
  end)

tide.run()
