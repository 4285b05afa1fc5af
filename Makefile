VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS := -X github.com/weir/weir/runtime.stamped=$(VERSION)
MODULES := . bench docs/deploy docs/examples/postgres
SERVERS ?= 2.10.27 2.11.17 2.12.15 2.14.10 2.15.3

# The tests mostly wait for timers, so more run at once than there are cores. Vetting is left to lint.
TEST := go test -parallel 10 -vet=off

.PHONY: build demo test lint test-deck test-postgres test-deploy test-servers chaos soak bench dist

build: ## Build bin/weir
	go build -ldflags '$(LDFLAGS)' -o bin/weir ./cmd/runtime

demo: ## Run config.example.yaml against a sample service that comes and goes
	go build -ldflags '$(LDFLAGS)' -o bin/weir-demo ./docs/demo
	@exec bin/weir-demo config.example.yaml

test: ## Run the tests, with the race detector
	$(TEST) -race ./...

lint: ## Run golangci-lint, go vet and the build on every module, tests included
	@set -e; for module in $(MODULES); do \
		(cd $$module && golangci-lint run ./... && go vet -tags browser,chaos,deploy ./... && go build -o /dev/null ./...); \
	done

test-deck: ## Test the Deck in headless Chromium
	go test -tags browser -count 1 ./runtime/internal/admin/deck/...

test-postgres: ## Test the PostgreSQL example against the server at WEIR_TEST_POSTGRES
	cd docs/examples/postgres && go test -count 1 ./...

test-deploy: ## Test the archives, the ways to install, and the files in docs/deploy; needs promtool and systemd-analyze
	cd docs/deploy && go test -tags deploy -count 1 -timeout 30m ./...

test-servers: $(SERVERS:%=bin/nats-%/nats-server) ## Run the integration tests against each supported nats-server
	@set -e; for version in $(SERVERS); do \
		echo "nats-server $$version"; \
		WEIR_TEST_NATS_SERVER=$(CURDIR)/bin/nats-$$version/nats-server $(TEST) -count 1 ./runtime/... ./handlers/...; \
	done

bin/nats-%/nats-server:
	GOBIN=$(CURDIR)/bin/nats-$* go install github.com/nats-io/nats-server/v2@v$*

FAULTS ?= 1000
SEED ?= 1
chaos: ## Hold every message to the promises through FAULTS seeded faults on a three-node cluster
	go test -tags chaos -count 1 -timeout 0 -v -run 'TestChaos|TestChecker' ./runtime/internal/chaos -faults $(FAULTS) -seed $(SEED)

soak: ## Watch memory, goroutines and KV size through 20 minutes of mixed work
	go test -tags chaos -count 1 -timeout 0 -v -run TestSoak ./runtime/internal/chaos

bench: ## Compare with bare nats.go loops and Watermill; pass flags in BENCH
	cd bench && go run . $(BENCH)

PLATFORMS ?= linux/amd64 linux/arm64 darwin/arm64 darwin/amd64 windows/amd64
DIST ?= dist
dist: ## Build static archives with checksums for PLATFORMS in DIST
	go run docs/deploy/dist/main.go -version '$(VERSION)' -out '$(DIST)' $(PLATFORMS)
