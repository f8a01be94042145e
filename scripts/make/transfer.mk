# The assembler reads this script, so the compiler does not list it as a dependency.
$(B)/obj/runtime/client/code/inside.o: runtime/untrusted/code.sh

.PHONY: test-model
test-model:
	$(PYTHON) -m pytest -q -rP -m slow tests/e2e/test_code_model.py $(ARGS)
