GO ?= go
# How many private test hosts run at once.
PARALLEL ?= 4
# .ci/run names the same version.
LINT_VERSION := v2.12.2
LINT ?= bin/golangci-lint-$(LINT_VERSION)
NFPM_VERSION := v2.45.2
NFPM ?= bin/nfpm-$(NFPM_VERSION)
# Of the programs and the packages. dpkg and rpm both order a later commit's after an earlier one's.
VERSION ?= $(shell scripts/version.sh)
VERSION := $(VERSION)
ARCH ?= $(shell $(GO) env GOHOSTARCH)
ARCHES ?= amd64 arm64
PREFIX ?= /usr/local
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
# gRPC's tracing executes templates, after which the linker must keep every exported method: a fifth of the agent.
export GOFLAGS := $(shell $(GO) env GOFLAGS) -tags=grpcnotrace
# The compiler and the linker are quicker with fewer collections.
QUICK := GOGC=400
BUILD := $(QUICK) CGO_ENABLED=0 $(GO) build
STAMP := -X berth/internal/cli/version.release=$(VERSION)
# make lint runs vet. Here it would analyse every dependency again.
TEST := $(GO) test -vet=off
# Leaving out the other packages saves building kubectl for the race detector.
TESTED := $(GO) list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}'

.PHONY: build release-programs deb dist install uninstall test-debs test-packages test-vm test-containerd2 demo-programs run test test-unit test-programs test-e2e soak fixtures fuzz kubernetes-programs test-interop test-clients test-metrics-server test-operators conformance node-conformance policy-conformance bench lint docs openapi clean

build:
	$(BUILD) -ldflags '-s $(STAMP)' -o bin/berth-agent ./cmd/agent
	$(BUILD) -ldflags '-s $(STAMP)' -o bin/berth-helper ./cmd/helper
	$(BUILD) -ldflags -s -o bin/berth-apparmor ./cmd/apparmor
	$(BUILD) -ldflags '-s $(STAMP)' -o bin/berth-controlplane ./cmd/controlplane

# The programs for ARCH. Those for this machine are needed anyway, to print the completions.
PROGRAMS = $(if $(filter $(ARCH),$(shell $(GO) env GOHOSTARCH)),bin,bin/$(ARCH))
release-programs: build
	GOARCH=$(ARCH) $(BUILD) -ldflags '-s $(STAMP)' -o $(PROGRAMS)/berth-agent ./cmd/agent
	GOARCH=$(ARCH) $(BUILD) -ldflags '-s $(STAMP)' -o $(PROGRAMS)/berth-helper ./cmd/helper
	GOARCH=$(ARCH) $(BUILD) -ldflags -s -o $(PROGRAMS)/berth-apparmor ./cmd/apparmor
	GOARCH=$(ARCH) $(BUILD) -ldflags '-s $(STAMP)' -o $(PROGRAMS)/berth-controlplane ./cmd/controlplane

DIST ?= dist
FORMATS ?= deb
deb: release-programs $(NFPM)
	NFPM=$(NFPM) VERSION=$(VERSION) ARCH=$(ARCH) packaging/package.sh $(PROGRAMS) $(DIST) $(FORMATS)

dist:
	for arch in $(ARCHES); do $(MAKE) --no-print-directory deb ARCH=$$arch FORMATS='deb rpm tar' || exit; done
	cd $(DIST) && sha256sum berth-*$(VERSION)* >SHA256SUMS

bin/nfpm-$(NFPM_VERSION):
	$(QUICK) CGO_ENABLED=0 GOBIN=$(CURDIR)/bin $(GO) install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
	mv bin/nfpm $@

# Only the copying runs as root, and with DESTDIR nothing does.
install uninstall: build
	rm -rf bin/tree
	for part in agent controlplane; do packaging/stage.sh $$part bin/berth-$$part bin/tree '$(PREFIX)' || exit; done
	$(if $(DESTDIR),,$(SUDO)) env DESTDIR='$(DESTDIR)' packaging/install.sh $@ bin/tree

demo-programs: build
	$(BUILD) -o bin/example-web ./examples/web
	$(BUILD) -o bin/mkimage ./scripts/mkimage

run:
	@scripts/setup.sh run
	@$(MAKE) --no-print-directory demo-programs
	@$(SUDO) env RUNTIME=$(RUNTIME) STATUS_ADDR=$(STATUS_ADDR) API_ADDR=$(API_ADDR) CLUSTER=$(CLUSTER) scripts/demo.sh bin examples

test: test-unit test-e2e test-packages

# The simulation has one goroutine, so its full run goes without the race detector, which would only slow it.
# So does cmd/controlplane, whose one test is of the docs.
# Compiling for the detector takes longer than the tests, and is quicker without inlining.
test-unit:
	@scripts/setup.sh unit
	$(QUICK) CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 $(TEST) -race -gcflags='all=-dwarf=false -l' -short $$($(TESTED) ./... | grep -Ev '^berth/(test/|cmd/controlplane$$)')
	$(QUICK) CGO_ENABLED=0 $(TEST) ./internal/controller/simulation ./cmd/controlplane

# Every test host pulls and unpacks the workload, so it is stripped.
test-programs: demo-programs
	@scripts/setup.sh e2e
	@scripts/servers.sh bin
	$(BUILD) -ldflags=-s -o bin/workload ./test/cmd/workload
	$(BUILD) -ldflags=-s -o bin/grpchealth ./test/cmd/grpchealth
	$(BUILD) -ldflags=-s -o bin/elector ./test/cmd/elector
	$(BUILD) -o bin/kubectl ./test/cmd/kubectl
	$(BUILD) -o bin/etcd ./test/cmd/etcd

# RUN=regexp picks tests. Only the test programs run as root, not the compiler.
HOST_TEST = CGO_ENABLED=0 $(TEST) -count=1 -p 1 -parallel $(PARALLEL) -timeout 25m -run '$(RUN)' \
	-exec '$(SUDO) env BERTH_TEST_BIN=$(CURDIR)/bin BERTH_TEST_ROOTS=$(abspath $(BERTH_TEST_ROOTS)) KUBERNETES_BIN=$(abspath $(KUBERNETES_BIN)) BENCH_RESULTS=$(CURDIR)/bin/bench BENCH_ROUNDS=$(ROUNDS) $(HOST_ENV)'

test-e2e: test-programs
	$(HOST_TEST) $$($(TESTED) ./test/... | grep -Ev '^berth/test/(interop|clients|metricsserver|operators|conformance|bench|packages|vm)$$')

# SOAK is the least time under faults. SEED replays an earlier run's. SERVERS is 3 or 1.
SOAK ?= 30m
soak: HOST_ENV = BERTH_SOAK=$(SOAK) BERTH_SEED=$(SEED) BERTH_SERVERS=$(SERVERS)
soak: test-programs
	$(BUILD) -ldflags=-s -overlay test/faults/wrongclock/overlay.json -o bin/berth-agent-wrongclock ./cmd/agent
	$(HOST_TEST) -v -timeout 0 -run TestThePromisesHoldUnderFaults ./test/faults

# Captures what today's programs store, as the fixtures of a new FORMAT such as v2.
FIXTURES = test/formats/testdata/$(FORMAT)
fixtures: HOST_ENV = BERTH_CAPTURE=$(CURDIR)/$(FIXTURES)
fixtures: test-programs
	@test ! -e $(FIXTURES) || { echo "$(FIXTURES) exists. Name a new version, as in make fixtures FORMAT=v2." >&2; exit 1; }
	$(HOST_TEST) -run TestCapture ./test/formats
	$(SUDO) chown -R "$$(id -u):$$(id -g)" $(FIXTURES)

# Runs each fuzz target for FUZZTIME. RUN=regexp picks targets.
FUZZTIME ?= 1m
fuzz:
	GO='$(GO)' scripts/fuzz.sh '$(FUZZTIME)' '$(RUN)'

test-containerd2: test-programs
	scripts/test-containerd2.sh

# The packages, under a booted systemd in a container.
test-packages: test-debs
	@scripts/setup.sh packages
	$(HOST_TEST) ./test/packages

# The same in a virtual machine with cgroup v2, through real reboots.
test-vm: test-debs
	@scripts/setup.sh vm
	$(HOST_TEST) -timeout 90m -v ./test/vm

test-debs: test-programs
	rm -rf bin/packages
	@$(MAKE) --no-print-directory deb DIST=bin/packages

# KUBERNETES_BIN is a folder with unmodified Kubernetes programs.
kubernetes-programs:
	@for program in kube-apiserver kube-controller-manager kube-scheduler kubectl $(KUBERNETES_NODE); do \
		test -x '$(KUBERNETES_BIN)'/$$program || { \
			echo "No $$program in KUBERNETES_BIN='$(KUBERNETES_BIN)'. Run make $(MAKECMDGOALS) KUBERNETES_BIN=DIR, where DIR holds Kubernetes 1.34's programs." >&2; \
			exit 1; }; \
	done

test-interop: KUBERNETES_NODE = kubeadm
test-interop: kubernetes-programs test-programs
	$(HOST_TEST) ./test/interop

# The folder must hold helm and k9s.
test-clients: test-programs
	@for program in helm k9s; do \
		test -x '$(KUBERNETES_BIN)'/$$program || { echo "No $$program in KUBERNETES_BIN='$(KUBERNETES_BIN)'. Name the folder that holds it." >&2; exit 1; }; \
	done
	@scripts/setup.sh clients
	$(HOST_TEST) ./test/clients

# Building metrics-server takes minutes, so CI leaves this out.
test-metrics-server: kubernetes-programs test-programs
	$(BUILD) -C test/metricsserver/upstream -gcflags='all=-dwarf=false -l' -ldflags=-s -o $(CURDIR)/bin/metrics-server sigs.k8s.io/metrics-server/cmd/metrics-server
	$(HOST_TEST) ./test/metricsserver

# Kubernetes' own conformance tests. FOCUS=regexp picks some. CONTROL_PLANE=kubernetes needs KUBERNETES_BIN.
CONTROL_PLANE ?= berth
# How many tests run at once. Most of a test's time is spent waiting.
PROCESSES ?= 24
# Checkouts can share UPSTREAM_CACHE, as the programs in it are filed under a hash of their module.
UPSTREAM_CACHE ?= bin/upstream
UPSTREAM_MODULE := test/conformance/upstream
UPSTREAM := $(abspath $(UPSTREAM_CACHE))/$(shell cat $(UPSTREAM_MODULE)/go.mod $(UPSTREAM_MODULE)/go.sum | sha256sum | cut -c1-12)
# Without inlining they compile sooner. kubectl version fails without a stamp.
UPSTREAM_FLAGS := -C $(UPSTREAM_MODULE) -gcflags='all=-dwarf=false -l' -ldflags='-s -X k8s.io/component-base/version.gitVersion=v1.34.3'

# The environment carries the focus, so that no shell reads its quotes and brackets.
conformance: export CONFORMANCE_FOCUS := $(value FOCUS)
conformance: SUDO := $(if $(SUDO),$(SUDO) --preserve-env=CONFORMANCE_FOCUS)
conformance: HOST_ENV = CONFORMANCE_UPSTREAM=$(UPSTREAM) CONFORMANCE_LOGS=$(CURDIR)/bin/conformance CONFORMANCE_CONTROL_PLANE=$(CONTROL_PLANE) CONFORMANCE_PROCESSES=$(PROCESSES) CONFORMANCE_NODES=$(CONFORMANCE_NODES) CONFORMANCE_POLICIES=$(CONFORMANCE_POLICIES)
conformance: $(if $(filter kubernetes,$(CONTROL_PLANE)),kubernetes-programs) test-programs $(UPSTREAM)/e2e.test
	@scripts/setup.sh conformance
	$(HOST_TEST) -v -timeout 0 ./test/conformance

# The suite's tests of a node, under Kubernetes' control plane. NODES is containerd, docker, or kubelet for the peer.
NODES ?= containerd
node-conformance:
	@$(MAKE) --no-print-directory conformance CONTROL_PLANE=kubernetes CONFORMANCE_NODES=$(NODES)

# The suite's tests of NetworkPolicy. Each runs nine pods, and hundreds of execs.
policy-conformance: PROCESSES = 4
policy-conformance:
	@$(MAKE) --no-print-directory conformance CONFORMANCE_POLICIES=true PROCESSES=$(PROCESSES)

$(UPSTREAM)/e2e.test:
	$(BUILD) $(UPSTREAM_FLAGS) -o $(UPSTREAM)/ github.com/onsi/ginkgo/v2/ginkgo k8s.io/sample-apiserver $(addprefix k8s.io/kubernetes/,cmd/kubectl test/images/agnhost test/images/nonewprivs)
	$(QUICK) CGO_ENABLED=0 $(GO) test $(UPSTREAM_FLAGS) -vet=off -c -o $@ k8s.io/kubernetes/test/e2e

# Kueue and the Prometheus operator, with their own manifests. Building them takes minutes, so CI leaves this out. It needs micromamba.
OPERATORS_MODULE := test/operators/upstream
OPERATORS := $(abspath $(UPSTREAM_CACHE))/$(shell cat $(OPERATORS_MODULE)/go.mod $(OPERATORS_MODULE)/go.sum | sha256sum | cut -c1-12)
OPERATOR_SOURCE = $$($(GO) list -C $(OPERATORS_MODULE) -m -f '{{.Dir}}' $(1))
test-operators: HOST_ENV = OPERATORS_UPSTREAM=$(OPERATORS)
test-operators: test-programs $(OPERATORS)/kueue-config $(OPERATORS)/prometheus/bin/prometheus
	$(HOST_TEST) ./test/operators

# Debian builds its Prometheus without the discovery of Kubernetes' targets.
$(OPERATORS)/prometheus/bin/prometheus:
	micromamba create -q -y -p $(OPERATORS)/prometheus --override-channels -c conda-forge prometheus=2.34.0

$(OPERATORS)/kueue-config:
	$(BUILD) -C $(OPERATORS_MODULE) -gcflags='all=-dwarf=false -l' -ldflags=-s -o $(OPERATORS)/ tool
	ln -sfn "$(call OPERATOR_SOURCE,github.com/prometheus-operator/prometheus-operator)/bundle.yaml" $(OPERATORS)/prometheus-operator-bundle.yaml
	ln -sfn "$(call OPERATOR_SOURCE,github.com/prometheus-operator/prometheus-operator)/example/rbac" $(OPERATORS)/prometheus-operator-rbac
	ln -sfn "$(call OPERATOR_SOURCE,sigs.k8s.io/kueue)/config" $@

# The folder must also hold kubelet and kube-proxy. Run it on an idle machine. The samples and the chart go to bin/bench.
bench: PARALLEL = 2
bench: KUBERNETES_NODE = kubelet kube-proxy
bench: kubernetes-programs test-programs
	$(BUILD) -o bin/simnodes ./test/cmd/simnodes
	@scripts/setup.sh bench
	$(HOST_TEST) -v -timeout 90m ./test/bench

# Each checkout has its own cache. A shared one replays findings with another checkout's paths, and once
# that checkout is gone, nothing shows that they were in generated code or marked nolint.
lint: $(LINT)
	CGO_ENABLED=0 GOLANGCI_LINT_CACHE='$(CURDIR)/bin/lint-cache' $(LINT) run ./...
	git ls-files -z '*.go' '*.md' ':!scripts/stylecheck' | CGO_ENABLED=0 xargs -0 $(GO) run ./scripts/stylecheck

bin/golangci-lint-$(LINT_VERSION):
	$(QUICK) CGO_ENABLED=0 GOBIN=$(CURDIR)/bin $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@

# Rewrites the tables in docs/pod-fields.md and docs/configuration.md from the code.
docs:
	$(GO) test ./internal/api/podspec -run TestTheFieldTableInTheDocsIsCurrent -update
	CGO_ENABLED=0 $(TEST) -p 1 ./internal/agent/settings ./cmd/controlplane -run TestTheKeysInTheDocsAreCurrent -update

# Rewrites the API's schemas from the Kubernetes types. Run it after adding a kind, or raising their version.
openapi:
	CGO_ENABLED=0 $(GO) tool openapi-gen --output-dir controlplane/internal/apiserver/openapi --output-pkg berth/controlplane/internal/apiserver/openapi \
		--output-file generated.go --report-filename /dev/null \
		$$(CGO_ENABLED=0 $(GO) run ./controlplane/internal/apiserver/openapi/inputs)

clean:
	rm -rf bin dist
