VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS := -X github.com/weir/weir/runtime.stamped=$(VERSION)

.PHONY: build demo test lint

build: ## Build bin/weir
	go build -ldflags '$(LDFLAGS)' -o bin/weir ./cmd/runtime

demo: ## Run config.example.yaml against a sample service that comes and goes
	go build -ldflags '$(LDFLAGS)' -o bin/weir-demo ./docs/demo
	@exec bin/weir-demo config.example.yaml

test: ## Run the tests, with the race detector
	go test -race ./...

lint: ## Run golangci-lint and go vet
	golangci-lint run ./...
	go vet ./...
