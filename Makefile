GO ?= go
# How many private test hosts run at once.
PARALLEL ?= 4
LINT_VERSION := v2.15.0
LINT := bin/golangci-lint-$(LINT_VERSION)
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
BUILD := CGO_ENABLED=0 $(GO) build

.PHONY: build demo-programs run test test-unit test-e2e lint docs clean

build:
	$(BUILD) -o bin/berth-agent ./cmd/agent

demo-programs: build
	$(BUILD) -o bin/example-web ./examples/web
	$(BUILD) -o bin/mkimage ./scripts/mkimage

run:
	@scripts/setup.sh run
	@$(MAKE) --no-print-directory demo-programs
	@$(SUDO) env RUNTIME=$(RUNTIME) STATUS_ADDR=$(STATUS_ADDR) scripts/demo.sh bin examples

test: test-unit test-e2e

test-unit:
	@scripts/setup.sh unit
	CGO_ENABLED=1 $(GO) test -race $$($(GO) list ./... | grep -v '^berth/test/')

# RUN=regexp picks tests. Only the test programs run as root, not the compiler.
test-e2e: demo-programs
	@scripts/setup.sh e2e
	$(BUILD) -o bin/workload ./test/workload
	CGO_ENABLED=0 $(GO) test -count=1 -p 1 -parallel $(PARALLEL) -timeout 25m -run '$(RUN)' \
		-exec '$(SUDO) env BERTH_TEST_BIN=$(CURDIR)/bin' ./test/...

lint: $(LINT)
	CGO_ENABLED=0 $(LINT) run ./...

$(LINT):
	CGO_ENABLED=0 GOBIN=$(CURDIR)/bin $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@

# Rewrites the table in docs/pod-fields.md from the code.
docs:
	$(GO) test ./internal/podspec -run TestTheFieldTableInTheDocsIsCurrent -update

clean:
	rm -rf bin
