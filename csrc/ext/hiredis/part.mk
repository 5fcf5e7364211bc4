PKG.hiredis = hiredis
