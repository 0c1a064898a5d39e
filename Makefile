# Go fetches the modules by itself, so each target works on a fresh checkout.

.PHONY: build demo test race lint bench bench-deps clean

build:
	CGO_ENABLED=0 go build -o bin/tickbus ./cmd/tickbus

demo: build
	bin/tickbus demo

test:
	CGO_ENABLED=0 go test -timeout 5m ./...

# The race detector needs a C compiler.
race:
	go test -race -timeout 10m ./...

GOLANGCI_LINT ?= golangci-lint

lint:
	@unformatted=$$(gofmt -l $$(git ls-files '*.go')); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go vet ./...
	GOARCH=arm64 go vet ./...
	$(GOLANGCI_LINT) run ./...
	cd bench/peers && go vet ./... && $(GOLANGCI_LINT) run ./...

# For example: make bench BENCH_FLAGS='-duration 5s -only round-trip -file DAY.itch'
bench:
	go build -C bench/peers -o ../../bin/bench .
	bin/bench -out bin $(BENCH_FLAGS)

SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

bench-deps:
	$(SUDO) apt-get update
	$(SUDO) apt-get install -y --no-install-recommends gcc libc6-dev libzmq3-dev \
		iceoryx libiceoryx-binding-c-dev libiceoryx-posh-dev

clean:
	rm -rf bin .tools
