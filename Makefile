# make            builds the C module into $(BUILD)
# make demo       runs the examples
# make test       runs the specs, or those in SPEC=...
# make lint       checks format, style and types
# make sanitize   runs the specs under AddressSanitizer and UBSan, and some under ThreadSanitizer
# make bench      times tide beside its peers; ONLY=pattern picks rows, RUNS=n sets the repeats
# make pictures   draws the pictures in docs/pictures from runs of two examples
# make install    copies tide into PREFIX
#
# Only `demo` and `test` install missing packages; tools/packages lists them.

BUILD ?= build
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LUADIR ?= $(PREFIX)/share/lua/5.4
LIBDIR ?= $(PREFIX)/lib/lua/5.4

LUA ?= lua5.4
BUSTED ?= $(shell command -v busted)
PKG_CONFIG ?= pkg-config
LUA_PKG ?= lua5.4

# Quiet, since `demo` and `test` also ask before the packages are there.
pkg_config = $(shell $(PKG_CONFIG) $(1) 2>/dev/null || true)
LUA_CFLAGS ?= $(call pkg_config,--cflags $(LUA_PKG))
LUA_LIBS ?= $(call pkg_config,--libs $(LUA_PKG))
UV_CFLAGS ?= $(call pkg_config,--cflags libuv)
UV_LIBS ?= $(or $(call pkg_config,--libs libuv),-luv)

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

# Each folder in csrc/ext is a part with a library of its own. Its part.mk sets PKG.NAME, the name
# that pkg-config knows that library by, or else FOUND.NAME, CFLAGS.NAME and LIBS.NAME themselves.
# OBJECTS.NAME may name more objects.
.DEFAULT_GOAL := all
PARTS := $(patsubst csrc/ext/%/part.mk,%,$(wildcard csrc/ext/*/part.mk))
include $(PARTS:%=csrc/ext/%/part.mk)
define find_library
FOUND.$(1) ?= $$(call pkg_config,--modversion $$(PKG.$(1)))
CFLAGS.$(1) ?= $$(call pkg_config,--cflags $$(PKG.$(1)))
LIBS.$(1) ?= $$(call pkg_config,--libs $$(PKG.$(1)))
OBJECTS.$(1) += $$(patsubst %.c,$(BUILD)/%.o,csrc/ext/part.c $$(wildcard csrc/ext/$(1)/*.c))
endef
$(foreach part,$(PARTS),$(eval $(call find_library,$(part))))
FOUND_PARTS := $(foreach part,$(PARTS),$(if $(FOUND.$(part)),$(part)))

MODULES := $(BUILD)/tide/core.so $(FOUND_PARTS:%=$(BUILD)/tide/ext/%.so)
LUA_SOURCES := $(call files_in,lua,*.lua)
PRELOAD_SOURCES := $(wildcard spec/support/preload/*.c)
SPEC_PARTS := $(PRELOAD_SOURCES:spec/support/preload/%.c=$(BUILD)/spec/%.so) $(BUILD)/spec/scarce.so
NGINX := $(BUILD)/spec/nginx
DEMO := timeout_order timeout_vs_immediate io_then_immediate microtasks late_timer find_pattern \
        emitter_pitfalls thread_pool heavy_work side_by_side chat fetch_one fetch_all fetch_events \
        bounded_fetch respond_then_work check_links/demo notify/demo
ARGUMENTS.bounded_fetch := 5000

export TIDE_BUILD := $(abspath $(BUILD))
export TIDE_LUA := $(LUA)
export LUA_PATH := $(CURDIR)/lua/?.lua;;
export LUA_CPATH := $(TIDE_BUILD)/?.so;;
unexport LUA_PATH_5_4 LUA_CPATH_5_4

MAKEFLAGS += --no-print-directory

.PHONY: all install clean demo run-examples test run-specs bench pictures
.DELETE_ON_ERROR:

all: $(MODULES)
	@$(foreach part,$(filter-out $(FOUND_PARTS),$(PARTS)), \
	  echo 'Left out tide.ext.$(part): the library $(PKG.$(part)) was not found.';)

$(BUILD)/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) $(MODULE_FLAGS) $(PART_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/tide/core.so: $(CORE_OBJECTS)
	@mkdir -p $(@D)
	$(LINK_MODULE) $^ $(UV_LIBS) -lm -o $@

define build_part
$(BUILD)/csrc/ext/$(1)/%.o: PART_CFLAGS = $$(CFLAGS.$(1))
$(BUILD)/tide/ext/$(1).so: $$(OBJECTS.$(1))
	@mkdir -p $$(@D)
	$$(LINK_MODULE) $$^ $$(LIBS.$(1)) $$(UV_LIBS) -lm -o $$@
endef
$(foreach part,$(FOUND_PARTS),$(eval $(call build_part,$(part))))

-include $(CORE_OBJECTS:.o=.d) $(foreach part,$(FOUND_PARTS),$(OBJECTS.$(part):.o=.d))

install: $(MODULES)
	@$(foreach part,$(filter-out $(FOUND_PARTS),$(PARTS)), \
	  echo 'Left out tide.ext.$(part): the library $(PKG.$(part)) was not found.';)
	@install -vD bin/tide '$(DESTDIR)$(BINDIR)'/tide
	@set -e; for file in $(LUA_SOURCES:lua/%=%); do \
	  install -vD -m 644 lua/$$file '$(DESTDIR)$(LUADIR)'/$$file; done
	@set -e; for file in $(MODULES:$(BUILD)/%=%); do \
	  install -vD $(BUILD)/$$file '$(DESTDIR)$(LIBDIR)'/$$file; done

clean:
	rm -rf $(BUILD)

# `demo` and `test` go on in a second make, which finds the packages that the first has installed.
NEED = CC='$(CC)' LUA='$(LUA)' PKG_CONFIG='$(PKG_CONFIG)' LUA_CFLAGS='$(LUA_CFLAGS)' \
       UV_CFLAGS='$(UV_CFLAGS)' tools/packages

demo:
	@$(NEED) build
	@$(MAKE) -s run-examples

test:
	@$(NEED) build test
	@$(MAKE) -s run-specs

run-examples: $(MODULES)
	@set -e; $(foreach name,$(DEMO), \
	  printf '\n== examples/%s.lua ==\n' $(name); $(LUA) examples/$(name).lua $(ARGUMENTS.$(name));)

RUN_SPECS = $(TIDE_LUA) $(BUSTED) --ignore-lua $(BUSTED_FLAGS) $(SPEC)

run-specs: $(MODULES) $(SPEC_PARTS) $(NGINX)
	$(RUN_SPECS)

bench: $(MODULES) $(NGINX)
	@$(LUA) bench/run.lua $(sort $(wildcard bench/*/rows.lua))

PICTURES := late_timer find_pattern

pictures: $(MODULES)
	@mkdir -p docs/pictures
	@set -e; $(foreach name,$(PICTURES), \
	  $(LUA) bin/tide --trace docs/pictures/$(name).svg examples/$(name).lua;)

# ---- What specs need built ----

$(BUILD)/spec/%.so: spec/support/preload/%.c Makefile
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE_FLAGS) -pthread -fPIC -O2 -shared $< -ldl -o $@

$(NGINX):
	@tools/nginx $@

ALLOCATORS := malloc calloc realloc strdup strndup

$(BUILD)/spec/scarce.so: $(BUILD)/spec/support/scarce.o $(CORE_OBJECTS)
	$(LINK_MODULE) $(ALLOCATORS:%=-Wl,--wrap=%) $^ $(UV_LIBS) -o $@

# ---- Sanitizers ----

# A stock interpreter would need the sanitizers preloaded, which breaks the programs that specs run.
$(BUILD)/spec/host: spec/support/host.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) $(LDFLAGS) -Wl,-E $< $(LUA_LIBS) -o $@

SANITIZERS = -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
SANITIZED = BUILD=$(BUILD)/sanitize LTO= CFLAGS='-O1 -g -fno-omit-frame-pointer $(SANITIZERS)' \
            TIDE_LUA=$(TIDE_BUILD)/sanitize/spec/host
# How the host sets up the collector in each run of the specs. The slowest is first, for `make -j`.
COLLECTORS ?= stress-incremental plain stress-generational

.PHONY: sanitize sanitize-memory sanitize-threads $(COLLECTORS:%=run-specs-%)

sanitize: sanitize-memory sanitize-threads

sanitize-memory sanitize-threads: export TIDE_SANITIZED = 1
# Up to GCC 13, the leak check can misread the thread-local storage of a loaded library, and crash.
sanitize-memory: export ASAN_OPTIONS = detect_leaks=1:allocator_may_return_null=1:verify_asan_link_order=0:intercept_tls_get_addr=0
sanitize-memory: export UBSAN_OPTIONS = print_stacktrace=1
sanitize-memory:
	@$(MAKE) -s --output-sync $(SANITIZED) $(COLLECTORS:%=run-specs-%)

# The specs in which threads share memory, or those of them that SPEC names.
THREAD_SPECS := $(wildcard spec/io/workers*_spec.lua) \
                $(patsubst %,spec/queue/%_spec.lua,jobs sqlite worker) \
                $(patsubst %,spec/io/%_spec.lua,fifo file folders lookup names pool whole_file)
CHOSEN_THREAD_SPECS = $(if $(SPEC),$(filter $(SPEC) $(addsuffix /%,$(SPEC:%/=%)),$(THREAD_SPECS)),$(THREAD_SPECS))

sanitize-threads: export TSAN_OPTIONS = halt_on_error=1:allocator_may_return_null=1
sanitize-threads:
	@$(if $(CHOSEN_THREAD_SPECS),$(MAKE) -s --output-sync BUILD=$(BUILD)/threads LTO= \
	  CFLAGS='-O1 -g -U_FORTIFY_SOURCE -DTIDE_THREAD_SANITIZER -fsanitize=thread' \
	  TIDE_LUA=$(TIDE_BUILD)/threads/spec/host SPEC='$(CHOSEN_THREAD_SPECS)' \
	  COLLECTORS=plain run-specs-plain)

$(COLLECTORS:%=run-specs-%): run-specs-%: $(MODULES) $(SPEC_PARTS) $(NGINX) $(BUILD)/spec/host
	@echo "== sanitizers, collector: $* =="; TIDE_COLLECTOR=$* $(RUN_SPECS)

# ---- Linters ----

LUA_LANGUAGE_SERVER ?= lua-language-server
C_SOURCES = $(call files_in,csrc spec bench,*.c)
C_HEADERS = $(call files_in,csrc spec bench,*.h)

.PHONY: lint lint-format lint-warnings lint-tidy lint-lua lint-types

lint: lint-format lint-warnings lint-tidy lint-lua lint-types

lint-format:
	@clang-format --dry-run --Werror $(C_SOURCES) $(C_HEADERS)

# A whole build, because some warnings come only from the optimizer.
lint-warnings:
	@$(MAKE) -s BUILD=$(BUILD)/lint CFLAGS='$(CFLAGS) -Werror' all \
	  $(patsubst $(BUILD)/%,$(BUILD)/lint/%,$(SPEC_PARTS) $(BUILD)/spec/host)

# One process a file: clang-tidy's analyzer carries state about va_list from one file to the next.
lint-tidy:
	@printf '%s\n' $(C_SOURCES) | xargs -P "$$(nproc)" -I{} \
	  clang-tidy --quiet {} -- $(LANGUAGE_FLAGS) $(foreach part,$(PARTS),$(CFLAGS.$(part))) \
	  -fno-caret-diagnostics

lint-lua:
	@env -u LUA_PATH -u LUA_CPATH luacheck --quiet .

lint-types:
	@$(LUA_LANGUAGE_SERVER) --check . --checklevel=Warning --logpath=$(TIDE_BUILD)/lint/types
