# Tools of the lab that are not static programs.

# Under the name of a library that a program needs, it takes that one's symbols from a libreal.so
# beside it.
lab-tools: build/tools/planted.so
build/tools/planted.so: probes/tools/libraries/planted.c
	@mkdir -p $(@D)
	$(CC) $(DEFINES) $(WARNINGS) -O1 -shared -fPIC -s -Wl,--auxiliary='$$ORIGIN/libreal.so' $< -o $@
