-- busted's usual output, and then one plain line of totals that is easy to find in a log.
local term = require "term"

return function(options)
  local name = term.isatty(io.stdout) and "utfTerminal" or "plainTerminal"
  local handler = require("busted.outputHandlers." .. name)(options)

  require("busted").subscribe({ "exit" }, function()
    print(("%d passed, %d failed"):format(handler.successesCount, handler.failuresCount + handler.errorsCount))
    return nil, true
  end)

  return handler
end
