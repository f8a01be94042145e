# What earlier releases stored must stay usable. tests/e2e/releases.py lists them.

.PHONY: releases release-samples

# Builds those that git's history has, once, into build/releases/.
releases:
	@$(PYTHON) -m tests.e2e.releases build

# scripts/test leaves this test out of the sanitized stage, which then need not wait for the build.
test-e2e: $(if $(ONLY),$(if $(filter release,$(ONLY)),releases),$(if $(findstring \
	--ignore=tests/e2e/test_release.py,$(ARGS)),,releases))

# Writes tests/e2e/samples/ anew. Run it after adding a release, or changing what is stored.
release-samples: releases
	$(PYTHON) -m tests.e2e.releases samples
