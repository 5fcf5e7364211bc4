PKG.json = jansson
