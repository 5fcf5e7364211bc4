---@meta
-- luacheck: ignore 241 (the tables that stand for classes are never read)

---The recording of a run, for the command.
---@class tide.core.trace
local trace = {}

---@param events integer how many of the newest to keep
---@param slow number how many ms a callback may take without a warning
function trace.start(events, slow) end

---After the line come its label or phase; its turn, thread or count of callbacks; and its end or due time.
---@alias tide.TraceVisitor fun(type: string, time: number, job: lightuserdata, kind: string?, where: string?, ...: any)

---Ends the recording, and shows `visit` each event. Times are milliseconds from `start`.
---@param visit tide.TraceVisitor
---@return integer dropped how many older events were not kept
function trace.finish(visit) end
