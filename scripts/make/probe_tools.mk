# Tools of the lab that are not static programs.

# Under the name of a library that a program needs, it takes that one's symbols from a libreal.so
# beside it.
lab-tools: build/tools/planted.so
build/tools/planted.so: probes/tools/libraries/planted.c
	@mkdir -p $(@D)
	$(CC) $(DEFINES) $(WARNINGS) -O1 -shared -fPIC -s -Wl,--auxiliary='$$ORIGIN/libreal.so' $< -o $@

# A line "name number" for each system call that the C library's headers know.
CALL_MACROS = $(CC) -E -include sys/syscall.h -
lab-tools: build/tools/call-numbers
build/tools/call-numbers:
	@mkdir -p $(@D)
	$(CALL_MACROS) -dM < /dev/null | sed -n 's/^#define SYS_\([a-z_0-9]*\) .*/\1 SYS_\1/p' | \
		$(CALL_MACROS) -P | grep . > $@
