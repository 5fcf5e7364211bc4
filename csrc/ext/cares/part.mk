PKG.cares = libcares
