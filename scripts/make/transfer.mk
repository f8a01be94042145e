# The assembler reads these scripts, so the compiler does not list them as dependencies.
$(B)/obj/runtime/client/code/inside.o: runtime/untrusted/code.sh runtime/untrusted/sync.sh

.PHONY: test-model
test-model:
	$(PYTHON) -m pytest -q -rP -m slow tests/e2e/test_code_model.py $(ARGS)
