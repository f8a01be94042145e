# `make test-agents` runs real coding agents in the lab; ARGS='-k codex' selects. It needs the npm
# registry, so CI leaves it out. No install script runs: an agent's code runs only in a space.

AGENT_PACKAGES ?= @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 opencode-ai@1.19.5 \
	@google/gemini-cli@0.72.0

# The OpenCode that the web server installs. The lab's npm mirror serves these tarballs.
SERVER_OPENCODE ?= 2.2.5
OPENCODE_BUILD = $(if $(filter aarch64,$(shell uname -m)),arm64,x64-baseline)

.PHONY: test-agents opencode-mirror
opencode-mirror:
	rm -rf build/$@ && mkdir -p build/$@
	npm pack --silent --pack-destination build/$@ @opencode/cli@$(SERVER_OPENCODE) \
		@opencode/cli-linux-$(OPENCODE_BUILD)@$(SERVER_OPENCODE)

test-agents: debian-image opencode-mirror
	npm install --prefix build/agents --ignore-scripts --no-audit --no-fund $(AGENT_PACKAGES)
	$(PYTHON) -m pytest -q tests/agents $(ARGS)

# The README's picture is the screen at three moments of the test of a whole day.
.PHONY: session-picture
session-picture:
	scripts/setup picture
	$(MAKE) test-agents ARGS='-k whole_day'
	$(PYTHON) scripts/picture.py build/day-screens.json > docs/session.svg
