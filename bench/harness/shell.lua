local shell = {}

---Joins words into a command, quoting each.
function shell.command(...)
  local words = { ... }
  for i, word in ipairs(words) do
    words[i] = "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
  end
  return table.concat(words, " ")
end

---Gives a command's output, or nil and its output if it failed.
function shell.run(command)
  local pipe = assert(io.popen(("exec </dev/null 2>&1; %s"):format(command)))
  local output = pipe:read("a")
  if pipe:close() then
    return output
  end
  return nil, output
end

return shell
