# The package, and the checks in a fresh Debian 12; see docs/guide/install.md and
# docs/internals/testing.md.

.PHONY: deb install-apparmor test-vm test-package test-fresh-root

install: install-apparmor
# AppArmor attaches a profile by the executable's path, so the profile has to know the prefix.
install-apparmor:
	install -d "$(DESTDIR)$(PREFIX)/share/spacerun/apparmor"
	scripts/debian/apparmor-profile "$(PREFIX)" > "$(DESTDIR)$(PREFIX)/share/spacerun/apparmor/spacerun"
	chmod 644 "$(DESTDIR)$(PREFIX)/share/spacerun/apparmor/spacerun"

deb: all
	scripts/setup deb
	rm -rf build/deb
	umask 022 && $(MAKE) --no-print-directory install PREFIX=/usr DESTDIR="$(CURDIR)/build/deb/root"
	scripts/debian/pack $(VERSION) build/deb

# make's variables would reach the builds that these start, and ONLY would narrow the unit tests.
IN_GUEST = env -u MAKEFLAGS $(PYTHON) -m scripts.guest
test-vm: export TEST_VM_ARGS = $(ARGS)
test-vm:
	scripts/setup vm
	$(IN_GUEST).suite $(STAGES) --only="$(ONLY)" --args="$$TEST_VM_ARGS"

test-package: deb
	scripts/setup vm
	$(IN_GUEST).package build/deb/spacerun_$(VERSION)_*.deb

test-fresh-root: deb
	scripts/setup vm
	$(IN_GUEST).fresh_root build/deb/spacerun_$(VERSION)_*.deb $(STAGES)
