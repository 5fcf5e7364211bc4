PKG.tls = openssl
