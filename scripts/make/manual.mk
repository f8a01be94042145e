# The man page, the completions and the generated pages of docs/reference/, and the manual's checks.

MANUAL := $(B)/manual
SHIPPED_MANUAL := $(addprefix $(MANUAL)/spacerun.,1 bash zsh fish)
GENERATED_PAGES := cli errors
SHARE = $(DESTDIR)$(PREFIX)/share

.PHONY: install-manual cli-reference
all: $(SHIPPED_MANUAL)
install: install-manual

$(MANUAL)/generate: $(B)/obj/runtime/cli/manual/main.o $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $(SANITIZERS) -pie $^ $(LIBS) -o $@

$(SHIPPED_MANUAL) $(GENERATED_PAGES:%=$(MANUAL)/%.part): $(MANUAL)/generate
	@$< $(@F) > $@

# zsh looks in vendor-completions on Debian, and in site-functions everywhere else.
ZSH_FOLDER ?= $(if $(and $(filter /usr,$(PREFIX)),$(wildcard /etc/debian_version)),vendor-completions,site-functions)

install-manual: $(SHIPPED_MANUAL)
	install -D -m 644 $(MANUAL)/spacerun.1 "$(SHARE)/man/man1/spacerun.1"
	install -D -m 644 $(MANUAL)/spacerun.bash "$(SHARE)/bash-completion/completions/spacerun"
	install -D -m 644 $(MANUAL)/spacerun.zsh "$(SHARE)/zsh/$(ZSH_FOLDER)/_spacerun"
	install -D -m 644 $(MANUAL)/spacerun.fish "$(SHARE)/fish/vendor_completions.d/spacerun.fish"

# Each page is written by hand down to its marker.
$(MANUAL)/%.md: docs/reference/%.md $(MANUAL)/%.part
	@sed '/^<!-- The rest is generated/q' $< | cat - $(MANUAL)/$*.part > $@

cli-reference: $(GENERATED_PAGES:%=$(MANUAL)/%.md)
	cp $^ docs/reference/

.PHONY: lint-cli-reference lint-error-codes lint-links
lint-cli-reference: $(GENERATED_PAGES:%=$(MANUAL)/%.md)
	@for made in $^; do page=docs/reference/$${made##*/}; \
	diff -u $$page $$made || { echo "$$page is out of date: run \`make cli-reference\`"; exit 1; }; done

lint-error-codes:
	@used=$$(grep -rhow 'ERR_[A-Z0-9_]*' --include='*.[ch]' policy netns gatekeeper runtime); \
	! sed -n 's/^CODE(\([A-Z0-9_]*\),.*/ERR_\1/p' runtime/base/error_codes.def | grep -vxF "$$used" | \
	sed 's|.*|runtime/base/error_codes.def: no source file uses &|' | grep .

lint-links:
	@$(PYTHON) scripts/links.py $(wildcard *.md) $(sort $(shell find docs -name '*.md'))

ifeq ($(origin FILES),file)
lint: lint-cli-reference lint-error-codes lint-links
else
lint: $(if $(filter %/error_codes.def,$(FILES)),lint-cli-reference lint-error-codes) \
	$(if $(filter %.md,$(FILES)),lint-links)
endif
