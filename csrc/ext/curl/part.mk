# Before 7.87, libcurl lets OpenSSL raise SIGPIPE, and blocks when a lookup is cancelled.
PKG.curl = "libcurl >= 7.87" libcrypto
