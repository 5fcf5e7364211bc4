---The command line of `tide`.
local options = {}

options.USAGE = [[
usage: tide [options] script.lua [args]
       tide [options] -e code

Runs the script, and then its event loop until nothing is left to do.

  -e CODE         run CODE, before the script if there is one
  -               read the script from standard input
  --              end the options
  --threads N     use N threads for files (4)
  --warn-slow MS  name each callback, or run of ticks, that holds the loop longer
  --timeline      print what was queued and run, on stderr at the end
  --trace FILE    write that as Chrome trace events (.json) or as a picture (.svg)
  -h, --help      show this
  -v, --version   show the version

The exit status is 1 after an error, 130 after Ctrl-C and 143 after TERM.
]]

---@class tide.CommandLine
---@field code string[]
---@field traces string[]
---@field script integer? its position
---@field reads_stdin boolean?
---@field threads integer?
---@field warn_slow number?
---@field timeline boolean?
---@field help boolean?
---@field version boolean?

local FLAGS = {
  ["--timeline"] = "timeline", ["--help"] = "help", ["-h"] = "help", ["--version"] = "version", ["-v"] = "version",
}

---Each takes the option's value, and says what it should have been if it is wrong.
---@type table<string, fun(line: tide.CommandLine, value: string): string?>
local SETTERS = {
  ["-e"] = function(line, value) table.insert(line.code, value) end,
  ["--threads"] = function(line, value)
    line.threads = math.tointeger(tonumber(value))
    if not line.threads or line.threads < 1 or line.threads > 1024 then return "a number from 1 to 1024" end
  end,
  ["--warn-slow"] = function(line, value)
    line.warn_slow = tonumber(value)
    if not line.warn_slow or line.warn_slow <= 0 then return "a number of milliseconds above 0" end
  end,
  ["--trace"] = function(line, value)
    table.insert(line.traces, value)
    local ending = value:lower():match("%.(%a+)$")
    if ending ~= "json" and ending ~= "svg" then return "a file that ends in .json or .svg" end
  end,
}

---@param word string
---@return string name
---@return string? value if it is in the same word
local function split(word)
  local name, value = word:match("^(%-%-[^=]+)=(.*)$")
  if not name then name, value = word:match("^(%-e)(.+)$") end
  return name or word, value
end

---@param words string[]
---@return tide.CommandLine? line
---@return string? problem
function options.parse(words)
  local line, index = { code = {}, traces = {} }, 1
  while words[index] and words[index]:find("^%-.") and words[index] ~= "--" do
    local name, value = split(words[index])
    if FLAGS[name] and not value then
      rawset(line, FLAGS[name], true)
    elseif SETTERS[name] then
      if not value then index, value = index + 1, words[index + 1] end
      local expected = not value and "a value" or SETTERS[name](line, value)
      if expected then return nil, ("'%s' needs %s"):format(name, expected) end
    else
      return nil, ("unknown option '%s'"):format(words[index])
    end
    index = index + 1
  end
  line.reads_stdin = words[index] == "-"
  if words[index] == "--" then index = index + 1 end
  line.script = words[index] and index
  return line
end

return options
