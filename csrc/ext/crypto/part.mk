PKG.crypto = libcrypto
