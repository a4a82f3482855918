VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PREFIX ?= /usr/local

GOLANGCI_LINT := bin/golangci-lint-v2.15.0

# The lab makes network namespaces and loads BPF programs. Only those steps run as root.
ifneq ($(shell id -u),0)
AS_ROOT := $(CURDIR)/scripts/as-root
endif

# One compiler version gives everyone the same committed objects.
export BPF2GO_CC := clang-19
export BPF2GO_STRIP := llvm-strip-19
export BPF2GO_CFLAGS := -O2 -Wall -Werror -mcpu=v3 -I/usr/include/$(shell uname -m)-linux-gnu

.PHONY: build demo test lint generate bench install clean

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-X main.version=$(VERSION)' -o bin/ ./appliance/cmd/weir

demo: build
	@scripts/install-packages lab
	CGO_ENABLED=0 go build -o bin/ ./bench/cmd/demo
	$(AS_ROOT) bin/demo -weir bin/weir

# The lab tests drive a weir that has the race detector too.
test: export CGO_ENABLED := 1
test: export WEIR_BIN := $(CURDIR)/bin/weir-race
test: export RAPID_SEED ?= 1
test:
	@scripts/install-packages lab test
	go build -race -o $(WEIR_BIN) ./appliance/cmd/weir
	go test -race -count=1 -timeout 15m $(if $(AS_ROOT),-exec $(AS_ROOT)) $(TESTFLAGS) ./...

lint: $(GOLANGCI_LINT)
	@scripts/install-packages generate
	go build ./...
	go vet ./...
	GOARCH=arm64 go vet ./fastpath/...
	$(GOLANGCI_LINT) run
	go mod tidy -diff
	scripts/check-generated

generate:
	@scripts/install-packages generate
	go generate ./...

bench: build
	@scripts/install-packages lab bench
	CGO_ENABLED=0 go build -o bin/ ./bench/cmd/bench
	CGO_ENABLED=0 go test -c -o bin/engine.test ./fastpath
	$(AS_ROOT) bin/bench -weir bin/weir -engine bin/engine.test $(BENCHFLAGS)

install: build
	install -D bin/weir $(DESTDIR)$(PREFIX)/bin/weir

clean:
	rm -rf bin

$(GOLANGCI_LINT):
	scripts/install-linter $@
