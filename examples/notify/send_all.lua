-- Sends a batch, some messages at a time, until it is done or a signal stops it.
local tide, jobs, process = require "tide", require "tide.jobs", require "tide.process"
local console = require "notify.console"

local STATUS_AFTER = { INT = 130, TERM = 143 }

---The progress bar can tell the time left only for a list. This one is read once, in order.
---@param batch notify.Batch
---@return notify.Entry[]
local function as_list(batch)
  return setmetatable({}, { __len = function() return batch.count end, __index = batch:entries() })
end

---The first signal starts no more sends, the second cuts off those in flight, and a third has its usual effect.
---@param sending tide.Task
---@param courier notify.Courier
---@return { status: integer? } stop
local function stop_on_signals(sending, courier)
  local stop = {}
  local function on_signal(name)
    if stop.status then
      process.signals:off("INT", on_signal):off("TERM", on_signal)
      return courier:cut_off()
    end
    stop.status = STATUS_AFTER[name]
    sending:cancel()
    console.say("Stopping once the sends in flight have finished. Ctrl-C again cuts them off.")
  end
  process.signals:on("INT", on_signal):on("TERM", on_signal)
  return stop
end

---@param batch notify.Batch
---@param courier notify.Courier
---@param report notify.Report
---@param settings notify.Settings
---@param outbox notify.Outbox? the queue to send through
---@return integer status
return function(batch, courier, report, settings, outbox)
  local sending = tide.spawn(function()
    -- Nothing leaves until the signals have their listener.
    tide.sleep(0)
    if outbox then return outbox:send(batch, courier, report, settings) end
    jobs.each(as_list(batch), { concurrency = settings.concurrency, progress = true }, function(entry)
      report:record(entry, courier:deliver(entry:message()))
    end)
  end)
  local stop = stop_on_signals(sending, courier)
  local ok, err = tide.try(sending.await, sending)
  if not (ok or stop.status) then console.say("Stopped by an error: " .. tostring(err)) end
  if outbox then outbox:complete(batch, report) end
  local status = report:finish(courier.retries)
  return stop.status or status
end
