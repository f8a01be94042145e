# `make test-parity` runs other projects' test suites inside a space and outside; ONLY=go selects.

.PHONY: test-parity
test-parity:
	scripts/setup parity
	$(PYTHON) -m scripts.parity $(ONLY)
