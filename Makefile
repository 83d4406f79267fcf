GO ?= go
# How many private test hosts run at once.
PARALLEL ?= 4
# .ci/run names the same version.
LINT_VERSION := v2.12.2
LINT ?= bin/golangci-lint-$(LINT_VERSION)
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
BUILD := CGO_ENABLED=0 $(GO) build
# make lint runs vet. Here it would analyse every dependency again.
TEST := $(GO) test -vet=off
# Leaving out the other packages saves building etcd and kubectl for the race detector.
TESTED := $(GO) list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}'

.PHONY: build demo-programs run test test-unit test-programs test-e2e kubernetes-programs test-interop bench lint docs openapi clean

build:
	$(BUILD) -o bin/berth-agent ./cmd/agent
	$(BUILD) -o bin/berth-controlplane ./cmd/controlplane

demo-programs: build
	$(BUILD) -o bin/example-web ./examples/web
	$(BUILD) -o bin/mkimage ./scripts/mkimage

run:
	@scripts/setup.sh run
	@$(MAKE) --no-print-directory demo-programs
	@$(SUDO) env RUNTIME=$(RUNTIME) STATUS_ADDR=$(STATUS_ADDR) API_ADDR=$(API_ADDR) scripts/demo.sh bin examples

test: test-unit test-e2e

# The simulation has one goroutine, so its full run goes without the race detector, which would only slow it.
# So does cmd/controlplane, which links etcd.
# Compiling for the detector takes longer than the tests, and is quicker without inlining.
test-unit:
	@scripts/setup.sh unit
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 $(TEST) -race -gcflags='all=-dwarf=false -l' -short $$($(TESTED) ./... | grep -Ev '^berth/(test/|cmd/controlplane$$)')
	CGO_ENABLED=0 $(TEST) ./controlplane/internal/simulation ./cmd/controlplane

# Every test host pulls and unpacks the workload, so it is stripped.
test-programs: demo-programs
	@scripts/setup.sh e2e
	$(BUILD) -ldflags=-s -o bin/workload ./test/workload
	$(BUILD) -ldflags=-s -o bin/grpchealth ./test/grpchealth
	$(BUILD) -o bin/kubectl ./test/kubectl
	$(BUILD) -o bin/etcd ./test/etcd

# RUN=regexp picks tests. Only the test programs run as root, not the compiler.
HOST_TEST = CGO_ENABLED=0 $(TEST) -count=1 -p 1 -parallel $(PARALLEL) -timeout 25m -run '$(RUN)' \
	-exec '$(SUDO) env BERTH_TEST_BIN=$(CURDIR)/bin KUBERNETES_BIN=$(abspath $(KUBERNETES_BIN))'

test-e2e: test-programs
	$(HOST_TEST) $$($(TESTED) ./test/... | grep -Ev '^berth/test/(interop|bench)$$')

# KUBERNETES_BIN is a folder with unmodified Kubernetes programs.
kubernetes-programs:
	@for program in kube-apiserver kube-controller-manager kube-scheduler kubectl; do \
		test -x '$(KUBERNETES_BIN)'/$$program || { \
			echo "No $$program in KUBERNETES_BIN='$(KUBERNETES_BIN)'. Run make $(MAKECMDGOALS) KUBERNETES_BIN=DIR, where DIR holds Kubernetes 1.34's programs." >&2; \
			exit 1; }; \
	done

test-interop: kubernetes-programs test-programs
	$(HOST_TEST) ./test/interop

# The folder must also hold kube-proxy. Run it on an idle machine.
bench: PARALLEL = 1
bench: kubernetes-programs test-programs
	$(HOST_TEST) -v ./test/bench

lint: $(LINT)
	CGO_ENABLED=0 $(LINT) run ./...

bin/golangci-lint-$(LINT_VERSION):
	CGO_ENABLED=0 GOBIN=$(CURDIR)/bin $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@

# Rewrites the tables in docs/pod-fields.md and docs/configuration.md from the code.
docs:
	$(GO) test ./internal/podspec -run TestTheFieldTableInTheDocsIsCurrent -update
	CGO_ENABLED=0 $(TEST) -p 1 ./cmd/agent/internal/settings ./cmd/controlplane -run TestTheKeysInTheDocsAreCurrent -update

# Rewrites the API's schemas from the Kubernetes types. Run it after raising their version.
openapi:
	CGO_ENABLED=0 $(GO) tool openapi-gen --output-dir controlplane/internal/openapi --output-pkg berth/controlplane/internal/openapi \
		--output-file generated.go --report-filename /dev/null \
		$(addprefix k8s.io/api/,$(addsuffix /v1,core apps batch autoscaling coordination discovery policy) scheduling/v1alpha3) \
		$(addprefix k8s.io/apimachinery/pkg/,apis/meta/v1 api/resource runtime util/intstr version)

clean:
	rm -rf bin
