# The man page, the completions and the reference in docs/cli.md, all from the verb tables.

MANUAL := $(B)/manual
SHIPPED_MANUAL := $(addprefix $(MANUAL)/spacerun.,1 bash zsh fish)
SHARE = $(DESTDIR)$(PREFIX)/share

.PHONY: install-manual cli-reference
all: $(SHIPPED_MANUAL)
install: install-manual

$(MANUAL)/generate: $(B)/obj/runtime/cli/manual/main.o $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $(SANITIZERS) -pie $^ $(LIBS) -o $@

$(SHIPPED_MANUAL) $(MANUAL)/reference.md: $(MANUAL)/generate
	@$< $(@F) > $@

# zsh looks in vendor-completions on Debian, and in site-functions everywhere else.
ZSH_FOLDER ?= $(if $(and $(filter /usr,$(PREFIX)),$(wildcard /etc/debian_version)),vendor-completions,site-functions)

install-manual: $(SHIPPED_MANUAL)
	install -D -m 644 $(MANUAL)/spacerun.1 "$(SHARE)/man/man1/spacerun.1"
	install -D -m 644 $(MANUAL)/spacerun.bash "$(SHARE)/bash-completion/completions/spacerun"
	install -D -m 644 $(MANUAL)/spacerun.zsh "$(SHARE)/zsh/$(ZSH_FOLDER)/_spacerun"
	install -D -m 644 $(MANUAL)/spacerun.fish "$(SHARE)/fish/vendor_completions.d/spacerun.fish"

# The page is written by hand down to its marker.
$(MANUAL)/cli.md: docs/cli.md $(MANUAL)/reference.md
	@sed '/^<!-- The rest is generated/q' $< | cat - $(MANUAL)/reference.md > $@

cli-reference: $(MANUAL)/cli.md
	cp $< docs/cli.md

.PHONY: lint-cli-reference
lint-cli-reference: $(MANUAL)/cli.md
	@diff -u docs/cli.md $< || { echo 'docs/cli.md is out of date: run `make cli-reference`'; false; }
ifeq ($(origin FILES),file)
lint: lint-cli-reference
endif
