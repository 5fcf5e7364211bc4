PKG.llhttp = libllhttp

# Debian 12 has llhttp only as C sources, which accept malformed requests unless built strict.
LLHTTP_SOURCES ?= /usr/share/llhttp
ifeq ($(call pkg_config,--modversion libllhttp),)
ifneq ($(wildcard $(LLHTTP_SOURCES)/llhttp.c),)
FOUND.llhttp = sources
CFLAGS.llhttp = -isystem /usr/share/include/llhttp -DLLHTTP_STRICT_MODE=1
LIBS.llhttp =
OBJECTS.llhttp = $(addprefix $(BUILD)/llhttp/,api.o http.o llhttp.o)

$(BUILD)/llhttp/%.o: $(LLHTTP_SOURCES)/%.c
	@mkdir -p $(@D)
	$(CC) -fPIC -fvisibility=hidden $(CFLAGS) -w $(CFLAGS.llhttp) -c $< -o $@
endif
endif
