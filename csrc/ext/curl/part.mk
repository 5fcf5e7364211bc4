PKG.curl = libcurl
