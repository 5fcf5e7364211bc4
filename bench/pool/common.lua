-- What the two Lua programs have in common.
local common = { paths = {}, hosts = { "localhost" } }

local folder, files = arg[3], tonumber(arg[4])
for i = 1, files do
  common.paths[i] = ("%s/%d.txt"):format(folder, i)
end

---A workload that keeps `width` calls of `call(input, callback)` in flight, and adds up `size_of` their results.
function common.with_callbacks(run, width, call, list, size_of)
  return function(count)
    local started, work = 0, 0
    local on_result
    local function start_next()
      if started < count then
        started = started + 1
        call(list[started % #list + 1], on_result)
      end
    end
    function on_result(err, result)
      assert(not err, err)
      work = work + size_of(result)
      start_next()
    end
    for _ = 1, width do
      start_next()
    end
    run()
    return work
  end
end

function common.size_of_stat(stat)
  return stat.size
end

function common.one_if_found(address)
  return #address > 0 and 1 or 0
end

return common
