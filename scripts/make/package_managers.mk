# `make test-package-managers` runs the real ones through `--grant npm` in the lab. It needs the npm
# registry, so CI leaves it out. No install script runs.

MANAGER_PACKAGES ?= pnpm@12.31.0 pnpm-10@npm:pnpm@10.34.10 yarn@1.22.22 @yarnpkg/cli-dist@4.19.0 bun@1.5.0

.PHONY: test-package-managers
test-package-managers:
	npm install --prefix build/package-managers --ignore-scripts --no-bin-links --no-audit --no-fund \
		$(MANAGER_PACKAGES)
	$(PYTHON) -m pytest -q tests/package_managers $(ARGS)
