# Generated clients. The generator needs Java, and the TypeScript client needs Node.js.
GENERATOR_VERSION := 7.26.0
TYPESCRIPT_VERSION := 5.9.3

SDK := build/sdk
SDK_TOOLS := build/sdk-tools
SDK_PIP := $(SDK_TOOLS)/bin/python -m pip --quiet --quiet --disable-pip-version-check
TSC := $(SDK_TOOLS)/node_modules/.bin/tsc

.PHONY: sdk sdk-test sdk-test-go

sdk: $(SDK)/python/.generated $(SDK)/typescript/.generated $(SDK)/go/.generated  ## Generate clients in build/sdk

sdk-test: $(VENV)/.tools $(SDK_TOOLS)/.python-client $(SDK_TOOLS)/calls.js  ## Call a real server from Python and TypeScript
	$(BIN)/pytest tests/sdk/check_clients.py -k "not golang"

sdk-test-go: $(VENV)/.tools $(SDK)/go/.generated  ## The same from Go
	$(BIN)/pytest tests/sdk/check_clients.py -k golang

$(SDK)/%/.generated: openapi/%.yaml openapi/openapi.json $(SDK_TOOLS)/.generator
	rm -rf $(@D)
	JAVA_TOOL_OPTIONS=-Dlog.level=error $(SDK_TOOLS)/bin/openapi-generator-cli generate \
		--input-spec openapi/openapi.json --config $< --output $(@D) --global-property apiTests=false,modelTests=false
	touch $@

$(SDK_TOOLS)/.generator: openapi/sdk.mk
	$(PYTHON) -m venv $(SDK_TOOLS)
	$(SDK_PIP) install openapi-generator-cli==$(GENERATOR_VERSION)
	touch $@

$(SDK_TOOLS)/.python-client: $(SDK)/python/.generated constraints.txt
	$(SDK_PIP) install --constraint constraints.txt $(SDK)/python
	touch $@

$(SDK_TOOLS)/calls.js: tests/sdk/calls.ts $(SDK)/typescript/.generated
	npm install --silent --no-save --no-audit --ignore-scripts --prefix $(SDK_TOOLS) \
		typescript@$(TYPESCRIPT_VERSION) @types/node@20.19.0 $(SDK)/typescript
	$(TSC) --project $(SDK)/typescript
	cp $< $(SDK_TOOLS)
	$(TSC) --strict --skipLibCheck --target es2022 --module nodenext --noEmitOnError \
		--typeRoots $(SDK_TOOLS)/node_modules/@types $(SDK_TOOLS)/calls.ts
