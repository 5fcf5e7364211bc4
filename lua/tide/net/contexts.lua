---OpenSSL's contexts, kept until their files change: loading the system's roots takes as long as many handshakes.
local openssl = require "tide.internal.part"("tls", "TLS", "libssl-dev")

local MOST_KEPT = 256

local contexts = {}

---@type table<string, { stamp: string?, context: tide.TlsContext }>
local kept, kept_count = {}, 0

---Gives the paths of the files that a context is made from, with "" for those that are not used.
---@param settings tide.TlsOptions
---@param is_server boolean
---@return string[]
local function files_of(settings, is_server)
  local trusted = settings.verify ~= false and (settings.ca or not is_server and openssl().roots_file())
  return { trusted or "", settings.cert or "", settings.key or "" }
end

---A string that changes whenever one of the files does, or nil if it is too soon to tell.
---@param settings tide.TlsOptions
---@param is_server boolean
---@return string?
function contexts.stamp(settings, is_server)
  local all = ""
  for _, path in ipairs(files_of(settings, is_server)) do
    local stamp = path == "" and "-" or openssl().stamp(path)
    if not stamp then return nil end
    all = all .. stamp
  end
  return all
end

---@param settings tide.TlsOptions
---@param is_server boolean
---@return tide.TlsContext
function contexts.get(settings, is_server)
  local id = ("%s %s "):format(is_server, settings.ca ~= nil) .. table.concat(files_of(settings, is_server), "\0")
  local entry, stamp = kept[id], contexts.stamp(settings, is_server)
  if entry and stamp and entry.stamp == stamp then return entry.context end
  local context = openssl().context(settings, is_server)
  if not entry then kept_count = kept_count + 1 end
  if kept_count > MOST_KEPT then kept, kept_count = {}, 1 end
  kept[id] = { stamp = stamp, context = context }
  return context
end

return contexts
