---libcurl takes 5 ms to load, so that waits until it is first needed.
---@type fun(): tide.ext.curl
return require "tide.internal.part"("curl", "the HTTP client", "libcurl4-openssl-dev")
