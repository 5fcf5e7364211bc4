PKG.sqlite = sqlite3
