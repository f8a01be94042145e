# `make bench` runs every row; `make bench ONLY="run exec"` those; ARGS=--help lists the rest.

.PHONY: bench
bench: $(patsubst scripts/bench/tools/%.c,build/tools/%,$(wildcard scripts/bench/tools/*.c))
	$(PYTHON) -m scripts.bench $(ONLY) $(ARGS)

build/tools/%: scripts/bench/tools/%.c
	@mkdir -p $(@D)
	$(CC) $(DEFINES) $(WARNINGS) -O2 -static -s -pthread $< -o $@
