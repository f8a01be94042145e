# Compiles every source against the oldest C library and kernel headers that the manual claims.

OLDEST_GLIBC := 2.34
GLIBC_PREFIX := build/glibc/prefix
GLIBC_SYSROOT ?= $(GLIBC_PREFIX)/x86_64-conda-linux-gnu/sysroot
GLIBC_SOURCES := $(wildcard $(foreach d,* */* */*/*,$(patsubst %,%/$(d).c,policy netns gatekeeper runtime)))
GLIBC_HEADERS := $(wildcard $(addsuffix *.h,$(sort $(dir $(GLIBC_SOURCES)))))

.PHONY: check-glibc
check-glibc: $(GLIBC_SOURCES:%.c=build/glibc/%.checked)

$(GLIBC_PREFIX)/x86_64-conda-linux-gnu/sysroot:
	@command -v micromamba >/dev/null || { echo 'Put micromamba on PATH, or set GLIBC_SYSROOT.' >&2; false; }
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(GLIBC_PREFIX)" --channel conda-forge \
		sysroot_linux-64=$(OLDEST_GLIBC)

# The other libraries' headers are this system's, and come last. So would a header that only a
# newer glibc or kernel has, which is why the list of those that were read is searched.
OTHER_HEADERS := /usr/include/$(shell $(CC) -dumpmachine) /usr/include
build/glibc/%.checked: %.c $(GLIBC_HEADERS) | $(GLIBC_SYSROOT) $(GENERATED)
	@mkdir -p $(@D)
	@$(CC) --sysroot=$(GLIBC_SYSROOT) $(OTHER_HEADERS:%=-idirafter %) $(DEFINES) $(INCLUDES) \
		$(WARNINGS) $(FORTIFY) -O2 -fsyntax-only -MD -MF $@.list $<
	@! grep -E ' /usr/include/([^/]*-linux-gnu/)?(asm|bits|linux|net|netinet|sys)/' $@.list
	@mv $@.list $@
