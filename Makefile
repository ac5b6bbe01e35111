.DEFAULT_GOAL := help
.PHONY: help build dist image vulncheck tools test test-unit test-tools test-servers test-long test-versions test-clients test-kubeadm test-node test-cluster conformance fuzz lint generate demo bench bench-large up cluster clean bin/seawall-bench always

BENCH := SEAWALL_BIN="$${SEAWALL_BIN:-$(CURDIR)/bin/seawall}" exec bin/seawall-bench
INSTALL := test/install-tool.sh
REFERENCES := go test -count=1 -run TestReferenceIsCurrent ./cmd/seawall ./proxy
VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
ARCHITECTURES ?= amd64 arm64
# Releases have one compiler, which the go command fetches, so that their digests and their security fixes
# do not depend on the machine. Raise it when "make vulncheck" asks.
RELEASE_GO ?= go1.27.3
EXTENDED := go -C test test -tags extended -count=1 -timeout 1h -v
# Each is a directory of .tools. The newest release is built from test/kubernetes.
RELEASES ?= kubernetes-1.31.4 kubernetes-1.34.3 kubernetes-source
CLUSTER := .tools/etcd .tools/haproxy .tools/kubernetes-source
TOOLS := .tools/etcd
ifndef KUBEBUILDER_ASSETS
TOOLS += .tools/kube-apiserver .tools/kubectl
endif
# The compiler and the linker collect garbage less often, and the tests as they would anywhere.
# Without GORACE, every program that has the race detector sleeps a second on exit.
RACE_TEST := GOGC=300 GORACE="atexit_sleep_ms=0 $$GORACE" go test -exec 'env -u GOGC' -race -count=1

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/seawall
	go build -o bin/seawall ./cmd/seawall

dist: $(PLATFORMS:%=bin/%/seawall) ## Build release archives into dist, as in VERSION=v1.2.3 PLATFORMS=linux/amd64
	deploy/dist.sh '$(VERSION)' $(PLATFORMS)

image: $(ARCHITECTURES:%=bin/linux/%/seawall) ## Build the image into dist/image, and with PUSH=REGISTRY/NAME push it
	rm -rf dist/image && mkdir -p dist/image
	GOTOOLCHAIN=$(RELEASE_GO) go -C image run . -version '$(VERSION)' -out ../dist/image $(if $(PUSH),-push -name '$(PUSH)') $(addprefix ../,$^)

vulncheck: ## Look for known vulnerabilities in the code that seawall calls, which needs Go's database
	GOTOOLCHAIN=$(RELEASE_GO) go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 $(ARGS) ./cmd/seawall

tools: $(TOOLS) ## Install etcd, kube-apiserver and kubectl into .tools

test: test-unit ## Run the unit and end-to-end tests with the race detector
	@$(MAKE) --no-print-directory test-servers

test-unit: ## Run only the unit tests, which need no tools
	$(RACE_TEST) ./...
	go -C image test -count=1 ./...

test-tools: tools .tools/haproxy .tools/helm .tools/promtool

# One package at a time, because some judge latency. What they import is first compiled on every core.
test-servers: test-tools ## Run only the tests that start a control plane, in test and bench
	for module in test bench; do \
		GOGC=300 go -C $$module build -race $$(go -C $$module list -f '{{join .TestImports " "}}' ./...) || exit; \
	done
	cd test && $(RACE_TEST) -p 1 -timeout 20m ./...
	cd bench && $(RACE_TEST) -p 1 ./...

test-long: tools ## Run the generated end-to-end tests and the simulation at their full size
	go -C test test ./e2e -count=1 -timeout 30m -v -run 'EverySpelling|WithoutTheRight|MirrorGives|HonestTraffic' -long
	go test ./proxy/internal/stage/admission -count=1 -v -run Simulated -nodes 50000

test-versions: .tools/etcd .tools/haproxy $(addprefix .tools/,$(RELEASES)) ## Run the end-to-end tests on the oldest, a middle and the newest Kubernetes
	@status=0; for release in $(RELEASES); do \
		.tools/$$release/kube-apiserver --version; \
		KUBEBUILDER_ASSETS=$(CURDIR)/.tools/$$release go -C test test -tags extended -count=1 -timeout 30m ./e2e || status=1; \
	done; exit $$status

test-clients: tools .tools/haproxy .tools/helm .tools/clients .tools/coredns ## Try Python, JavaScript, an old client-go, Prometheus, helm and CoreDNS in storms and outages
	$(EXTENDED) ./clients

test-kubeadm: .tools/etcd .tools/kubeadm ## Install seawall on a node that kubeadm has set up
	$(EXTENDED) ./kubeadm

test-node: .tools/etcd .tools/kubeadm .tools/containerd .tools/coredns .tools/helm ## Run the static pod and the chart under a real kubelet, as root
	@$(MAKE) --no-print-directory image VERSION=test ARCHITECTURES=$$(go env GOARCH) PUSH=
	$(EXTENDED) ./node

test-cluster: $(CLUSTER) build bin/seawall-bench ## Storm a whole cluster by a DaemonSet, remove it, and restart every server
	@$(BENCH) outage $(ARGS)

conformance: $(CLUSTER) ## Run Kubernetes' own tests of its API directly and through seawall, and compare
	$(EXTENDED) ./conformance $(ARGS)

FUZZTIME ?= 1m
fuzz: ## Run every fuzzer of seawall's own parsers, each for FUZZTIME
	test/fuzz.sh $(FUZZTIME)

# The linter's cache holds paths, so checkouts that share one get each other's false findings.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache
lint: .tools/golangci-lint .tools/buf ## Lint every module and the protos, and check what is generated
	cd proto && ../.tools/buf lint && ../.tools/buf format --diff --exit-code
	cd proto && fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && ../.tools/buf generate --output "$$fresh" && \
		diff -r -x '*.proto' -x doc.go seawall "$$fresh/seawall"
	$(REFERENCES)
	.tools/golangci-lint run ./...
	cd test && ../.tools/golangci-lint run ./...
	cd bench && ../.tools/golangci-lint run ./...
	cd image && ../.tools/golangci-lint run ./...
	cd test/clients/go2022 && ../../../.tools/golangci-lint run ./...

generate: .tools/buf ## Generate Go code from the protos, and the references of flags and metrics
	cd proto && ../.tools/buf generate
	SEAWALL_UPDATE_DOCS=1 $(REFERENCES)

demo: tools build bin/seawall-bench ## Run a LIST storm directly, with tuned APF and through seawall's mirror
	@$(BENCH) list-storm --variant=gzip --routes=direct,one-seat,mirror --baseline=3s --brief $(ARGS)

bench: ARGS ?= all
bench: tools $(if $(filter-out all,$(firstword $(ARGS))),,.tools/haproxy) build bin/seawall-bench ## Measure seawall beside its peers, or run one scenario, as in ARGS=harm
	@$(BENCH) $(ARGS)

bench-large: tools build bin/seawall-bench ## Measure the mirror with 5,000 nodes and 150,000 pods, which takes 24 GiB
	@status=0; for scenario in distance mirror-informers large; do ($(BENCH) $$scenario) || status=1; done; exit $$status

up: tools build bin/seawall-bench ## Leave a control plane and seawall, with its mirror, running until Ctrl-C
	@$(BENCH) up $(ARGS)

cluster: $(CLUSTER) build bin/seawall-bench ## Leave a whole cluster with three seawalls and hollow nodes running until Ctrl-C
	@$(BENCH) cluster $(ARGS)

clean: ## Remove built programs and archives, installed tools, and the files of "make up" and "make bench"
	rm -rf bin dist .tools .run .report

# A release, as in bin/linux/amd64/seawall. Go knows whether it is current.
bin/%/seawall: always
	GOTOOLCHAIN=$(RELEASE_GO) CGO_ENABLED=0 GOOS=$(*D) GOARCH=$(*F) go build -trimpath -ldflags '-s -w -X main.releaseVersion=$(VERSION)' -o $@ ./cmd/seawall

bin/seawall-bench:
	go -C bench build -o ../$@ ./cmd/seawall-bench

.tools/etcd: test/etcd/go.mod test/etcd/go.sum
	@$(INSTALL) etcd

.tools/kube-apiserver: $(INSTALL)
	@$(INSTALL) kubernetes

# The recipe above installs both, so this one acts only if kubectl was removed.
.tools/kubectl: | .tools/kube-apiserver
	@test -x $@ || $(INSTALL) kubernetes

.tools/kubernetes-source: test/kubernetes/go.mod test/kubernetes/go.sum
	@$(INSTALL) kubernetes-source

.tools/kubernetes-1.%:
	@$(INSTALL) $(@F)

.tools/kubeadm: $(INSTALL)
	@$(INSTALL) kubeadm

.tools/containerd: $(INSTALL)
	@$(INSTALL) containerd

.tools/clients: $(INSTALL) test/clients/go2022/go.mod test/clients/go2022/main.go
	@$(INSTALL) clients

.tools/golangci-lint: $(INSTALL)
	@$(INSTALL) golangci-lint

.tools/buf: $(INSTALL)
	@$(INSTALL) buf

.tools/helm: $(INSTALL)
	@$(INSTALL) helm

.tools/coredns: $(INSTALL)
	@$(INSTALL) coredns

.tools/promtool: $(INSTALL)
	@$(INSTALL) promtool

.tools/haproxy: $(INSTALL)
	@$(INSTALL) haproxy
