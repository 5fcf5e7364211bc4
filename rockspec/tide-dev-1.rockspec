rockspec_format = "3.0"
package = "tide"
version = "dev-1"

-- `luarocks make` builds the checkout that it is run in, and fetches nothing.
source = { url = "git+file://." }

description = {
  summary = "Node's event loop for Lua 5.4",
  detailed = "Timers, tasks, promises, emitters, files and name lookups on libuv, in Node's order.",
  license = "MIT",
}

supported_platforms = { "linux" }
dependencies = { "lua >= 5.4, < 5.5" }
external_dependencies = { UV = { header = "uv.h", library = "uv" } }

build = {
  type = "make",
  variables = {
    BUILD = "build/rock",
    CFLAGS = "$(CFLAGS)",
    LUA_CFLAGS = "-I$(LUA_INCDIR)",
    UV_CFLAGS = "-I$(UV_INCDIR)",
    UV_LIBS = "-L$(UV_LIBDIR) -luv",
  },
  install_variables = { BINDIR = "$(BINDIR)", LUADIR = "$(LUADIR)", LIBDIR = "$(LIBDIR)" },
}
