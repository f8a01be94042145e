# `make lint` checks everything; `make lint FILES="a.c b.py"` only those.

FILES ?= $(shell find .ci policy netns gatekeeper runtime tests probes scripts -type f \
	-not -path '*/__pycache__/*' -not -path '*/node_modules/*' 2>/dev/null)
with_shebang = $(shell awk 'FNR == 1 && /^\043!.*$(1)/ { print FILENAME } { nextfile }' $(FILES))
PYTHON_FILES = $(sort $(filter %.py,$(FILES)) $(call with_shebang,python))
SHELL_FILES = $(sort $(filter %.sh,$(FILES)) $(call with_shebang,sh$$))
C_FILES = $(filter %.c %.h,$(FILES))
on_files = $(if $(strip $(2)),$(1) $(2))

# The summary counts the checkers that had a file to read.
CHECKERS = $(if $(C_FILES),clang-format layers) $(if $(filter %.c,$(FILES)),clang-tidy) \
	$(if $(SHELL_FILES),shellcheck) $(if $(PYTHON_FILES),flake8) $(if $(filter-out tests/%,$(PYTHON_FILES)),mypy)

.PHONY: lint lint-format lint-layers lint-tidy lint-shell lint-python lint-workflows
lint: lint-format $(if $(C_FILES),lint-layers) lint-shell lint-python lint-tidy
	@echo "lint: $(words $(CHECKERS)) passed, over $(words $(C_FILES) $(SHELL_FILES) $(PYTHON_FILES)) files"

lint-layers:
	@$(PYTHON) scripts/layers.py

lint-format:
	@$(call on_files,clang-format --dry-run --Werror,$(C_FILES))

lint-shell:
	@$(call on_files,shellcheck -x,$(SHELL_FILES))

lint-python:
	@$(call on_files,$(PYTHON) -m flake8,$(PYTHON_FILES))
	@$(call on_files,$(PYTHON) -m mypy,$(filter-out tests/%,$(PYTHON_FILES)))

# Debian has no actionlint, so `lint` leaves this out. It reads the project's workflows and the manual's.
ACTIONLINT ?= $(or $(shell command -v actionlint),build/actionlint/bin/actionlint)
lint-workflows: $(filter build/%,$(ACTIONLINT))
	@mkdir -p build/lint
	@sed -n '/^```yaml$$/,/^```$$/{/^```/!p}' docs/guide/probes.md >build/lint/manual-workflow.yml
	$(ACTIONLINT) build/lint/manual-workflow.yml $(wildcard .github/workflows/*.yml)

build/actionlint/bin/actionlint:
	@command -v micromamba >/dev/null || { echo 'Put actionlint or micromamba on PATH.' >&2; false; }
	micromamba create --quiet --yes --prefix "$(CURDIR)/build/actionlint" --channel conda-forge actionlint

# An object is rebuilt when any header that it uses changes, which is when to look again.
lint-tidy: $(patsubst %.c,build/lint/%.tidy,$(filter %.c,$(FILES)))
build/lint/%.tidy: %.c $(B)/obj/%.o .clang-tidy
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(DEFINES) $(INCLUDES) >$@.log 2>&1 || { cat $@.log; false; }
	@mv $@.log $@
