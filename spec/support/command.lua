-- Runs bin/tide in a child process. Each call has a folder of its own, with the source in main.lua.
local script = require "spec.support.script"

local command = {}

function command.write(path, text)
  local file <close> = assert(io.open(path, "w"))
  assert(file:write(text))
end

function command.read(path)
  local file <close> = assert(io.open(path))
  return file:read("a")
end

-- On the script's first line, so that its own lines keep their numbers.
local PRELUDE = 'local tide, fs = require "tide", require "tide.fs"; io.stdout:setvbuf("line"); '
  .. "local function busy(ms) local finish = tide.now() + ms repeat until tide.now() > finish end; "

-- Gives a child as script.start does, and its folder. `options` are script.start's.
function command.start(args, source, options)
  options = options or {}
  options.args, options.cwd = args, options.cwd or script.temp_dir()
  if source then command.write(options.cwd .. "/main.lua", PRELUDE .. source) end
  return script.start_file("bin/tide", options), options.cwd
end

function command.run(...)
  local child, folder = command.start(...)
  return child:finish(), folder
end

-- Sends the signal once the script has printed "ready".
function command.signal(signal, ...)
  local child <close>, folder = command.start(...)
  assert(child:read_line() == "ready", "the script did not get ready")
  child:kill(signal)
  return child:finish(), folder
end

return command
