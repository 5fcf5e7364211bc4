# make            builds the C module into $(BUILD)
# make demo       runs the examples
# make test       runs the specs, or those in SPEC=...
# make lint       checks format, style and types
# make sanitize   runs the specs under AddressSanitizer and UBSan
# make bench      times tide beside its peers; ONLY=pattern picks rows, RUNS=n sets the repeats
# make install    copies tide into PREFIX
#
# Only `demo` and `test` install missing packages; tools/packages lists them.

BUILD ?= build
PREFIX ?= /usr/local
LUADIR ?= $(PREFIX)/share/lua/5.4
LIBDIR ?= $(PREFIX)/lib/lua/5.4

LUA ?= lua5.4
BUSTED ?= $(shell command -v busted)
PKG_CONFIG ?= pkg-config
LUA_PKG ?= lua5.4

# These stay unexpanded until a recipe needs them: pkg-config may not be installed yet.
LUA_CFLAGS ?= $(shell $(PKG_CONFIG) --cflags $(LUA_PKG))
LUA_LIBS ?= $(shell $(PKG_CONFIG) --libs $(LUA_PKG))
UV_CFLAGS ?= $(shell $(PKG_CONFIG) --cflags libuv)
UV_LIBS ?= $(shell $(PKG_CONFIG) --libs libuv)

# DWARF 4, because valgrind before 3.20 cannot read clang's version 5.
CFLAGS ?= -O2 -gdwarf-4
LTO ?= -flto=auto
LANGUAGE_FLAGS = -std=c11 -D_GNU_SOURCE -Wall -Wextra -Icsrc $(LUA_CFLAGS) $(UV_CFLAGS) $(CPPFLAGS)
COMPILE = $(CC) $(LANGUAGE_FLAGS) -pthread -fPIC $(CFLAGS)
MODULE_FLAGS = $(LTO) -fno-plt -fvisibility=hidden
# Lua's functions come from the program that loads the module, so liblua is not linked. Closing a
# Lua state must not unmap code that a pool thread still runs, hence nodelete.
LINK_MODULE = $(COMPILE) $(MODULE_FLAGS) -shared -Wl,-z,nodelete $(LDFLAGS)

files_in = $(sort $(shell find $(wildcard $(1)) -name '$(2)'))

CORE_SOURCES := $(wildcard csrc/*.c csrc/core/*.c csrc/io/*.c)
CORE_OBJECTS := $(CORE_SOURCES:%.c=$(BUILD)/%.o)
MODULES := $(BUILD)/tide/core.so
LUA_SOURCES := $(call files_in,lua,*.lua)
PRELOADS := $(patsubst spec/support/preload/%.c,$(BUILD)/spec/%.so,$(wildcard spec/support/preload/*.c))

export TIDE_BUILD := $(abspath $(BUILD))
export TIDE_LUA := $(LUA)
export LUA_PATH := $(CURDIR)/lua/?.lua;;
export LUA_CPATH := $(TIDE_BUILD)/?.so;;
unexport LUA_PATH_5_4 LUA_CPATH_5_4

MAKEFLAGS += --no-print-directory
NEED = CC='$(CC)' LUA='$(LUA)' LUA_CFLAGS='$(LUA_CFLAGS)' UV_CFLAGS='$(UV_CFLAGS)' tools/packages

.PHONY: all test specs clean
.DELETE_ON_ERROR:

all: $(MODULES)

$(BUILD)/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) $(MODULE_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/tide/core.so: $(CORE_OBJECTS)
	@mkdir -p $(@D)
	$(LINK_MODULE) $^ $(UV_LIBS) -o $@

-include $(CORE_OBJECTS:.o=.d)

$(BUILD)/spec/%.so: spec/support/preload/%.c Makefile
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE_FLAGS) -pthread -fPIC -O2 -shared $< -ldl -o $@

test:
	@$(MAKE) specs

specs: $(MODULES) $(PRELOADS)
	$(TIDE_LUA) $(BUSTED) --ignore-lua $(BUSTED_FLAGS) $(SPEC)

clean:
	rm -rf $(BUILD)
