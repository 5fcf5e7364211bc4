-- The command line of a tool: `--name value`, `--name=value`, flags, `--` and `--help`.

local options = {}

local BAD_USAGE = 2

---@class Option
---@field [1] string Its name, such as "--rate".
---@field [2] string? What the help calls its value. A flag has none.
---@field [3] string Its line of help.
---@field default? any
---@field type? "number"|"integer" Without one, the value is a string.
---@field min? number The least value allowed.

---@class Command
---@field usage string Such as "notify.lua [options] FILE".
---@field about? string Stands above the options in the help.
---@field notes? string Stands below them.
---@field options Option[]

local HELP = { "--help", nil, "show this help" }

---@param option Option
---@return string
local function key_of(option)
  return (option[1]:sub(3):gsub("-", "_"))
end

---@param option Option
---@return string
local function label_of(option)
  return option[2] and option[1] .. " " .. option[2] or option[1]
end

---@param command Command
---@return string
local function help_for(command)
  local all = { table.unpack(command.options) }
  all[#all + 1] = HELP
  local width, rows = 0, {}
  for _, option in ipairs(all) do
    width = math.max(width, #label_of(option))
  end
  for i, option in ipairs(all) do
    local default = option.default and (" (default: %s)"):format(option.default) or ""
    rows[i] = ("  %-" .. width .. "s  %s%s"):format(label_of(option), option[3], default)
  end
  local parts = { "Usage: " .. command.usage }
  parts[#parts + 1] = command.about
  parts[#parts + 1] = "Options:\n" .. table.concat(rows, "\n")
  parts[#parts + 1] = command.notes
  return table.concat(parts, "\n\n")
end

---Says what is wrong with the command line, and exits with status 2.
---@param command Command
---@param problem string
function options.fail(command, problem)
  io.stderr:write(("%s\nUsage: %s\nSee --help for more.\n"):format(problem, command.usage))
  os.exit(BAD_USAGE)
end

---@param command Command
---@param name string
---@return Option?
local function find(command, name)
  for _, option in ipairs(command.options) do
    if option[1] == name then
      return option
    end
  end
end

---@param option Option
---@param text string?
---@return any value
---@return string? problem
local function convert(option, text)
  if not option[2] then
    return true, text and "takes no value"
  elseif not text then
    return nil, "needs a value: " .. label_of(option)
  elseif not option.type then
    return text
  end
  local whole = option.type == "integer"
  local number = tonumber(text)
  if whole then
    number = number and math.tointeger(number)
  end
  if not number or math.abs(number) == math.huge then
    return nil, ("needs a %s, not '%s'"):format(whole and "whole number" or "number", text)
  elseif option.min and number < option.min then
    return nil, ("must be at least %s, not %s"):format(option.min, text)
  end
  return number
end

---Prints the help and exits for `--help`, and exits with status 2 on a bad option.
---@param words string[] Usually `arg`.
---@param command Command
---@return table<string, any> values By name: `--dry-run` is `dry_run`.
---@return string[] positional
function options.parse(words, command)
  local values, positional = {}, {}
  for _, option in ipairs(command.options) do
    values[key_of(option)] = option.default
  end
  local i = 1
  while words[i] and words[i] ~= "--" do
    local word = words[i]
    if word == "--help" or word == "-h" then
      print(help_for(command))
      os.exit(0)
    elseif word:find("^%-.") then
      local name, text = word:match("^([^=]*)=(.*)$")
      name = name or word
      local option = find(command, name) or options.fail(command, "Unknown option " .. name)
      ---@cast option Option
      -- In `--to --dry-run` the value was forgotten, and the flag must not be taken for it.
      if option[2] and not text and not (words[i + 1] or "--"):find("^%-%-") then
        i = i + 1
        text = words[i]
      end
      local value, problem = convert(option, text)
      if problem then
        options.fail(command, name .. " " .. problem)
      end
      values[key_of(option)] = value
    else
      positional[#positional + 1] = word
    end
    i = i + 1
  end
  return values, table.move(words, i + 1, #words, #positional + 1, positional)
end

return options
