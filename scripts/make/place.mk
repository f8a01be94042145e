# The web server's adapter: installed as it is, type-checked, and packed for npm.

PLACE := build/place
PLACE_MODULES := $(patsubst runtime/place/%,%,$(wildcard runtime/place/*.mjs runtime/place/*/*.mjs))
TSC := node_modules/.bin/tsc --strict --noUnusedLocals --noEmitOnError --skipLibCheck \
	--target es2022 --lib es2023 --module nodenext
.PHONY: install-place lint-place npm-package

install: install-place
install-place:
	for module in $(PLACE_MODULES); do \
		install -D -m 644 runtime/place/$$module "$(DESTDIR)$(PREFIX)/share/spacerun/$$module" || exit; done

$(PLACE)/package.json: runtime/place/package.json Makefile
	@mkdir -p $(@D)
	sed 's/"0.0.0"/"$(VERSION)"/' $< > $@
	cd $(@D) && npm install --loglevel=error --no-audit --no-fund --no-package-lock --ignore-scripts

# The declarations come from the JSDoc types, so making them is the type check.
$(PLACE)/place.d.mts: $(PLACE_MODULES:%=runtime/place/%) $(PLACE)/package.json
	rm -rf $(@D)/*.mjs $(@D)/*.d.mts $(@D)/adapter
	cd runtime/place && cp --parents $(PLACE_MODULES) "$(CURDIR)/$(@D)"
	cd $(@D) && $(TSC) --allowJs --checkJs --declaration --emitDeclarationOnly $(PLACE_MODULES)

# Unpacks the tarball as a dependency, then compiles and runs a program that uses it.
lint-place: npm-package
	rm -rf $(PLACE)/consumer && mkdir -p $(PLACE)/consumer/node_modules/spacerun-place
	tar -xzf build/spacerun-place-$(VERSION).tgz --strip-components=1 \
		-C $(PLACE)/consumer/node_modules/spacerun-place
	cp tests/e2e/place/consumer.mts $(PLACE)/consumer
	cd $(PLACE)/consumer && echo {} > package.json && ../$(TSC) consumer.mts && node consumer.mjs
lint: $(if $(filter runtime/place/%,$(FILES)),lint-place)

# The package holds one page of the manual, so its links to the others become plain text.
npm-package: $(PLACE)/place.d.mts
	sed -E 's/\[([^]]+)\]\([^):]+\)/\1/g' docs/guide/web-server.md > $(PLACE)/README.md
	cd $(PLACE) && npm pack --silent --pack-destination ..
