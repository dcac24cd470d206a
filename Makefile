# Tools that had to be installed without root live here.
export PATH := $(PATH):$(CURDIR)/target/tools/bin

.PHONY: demo test lint bench install-test

## One whole round on a throwaway cluster, with dropouts and cheaters.
demo:
	@scripts/need.sh cc postgresql
	cargo run --locked --release --bin heli -- demo

## Every test, on real PostgreSQL and gRPC.
test:
	@scripts/need.sh cc postgresql valgrind
	cargo test --locked --workspace

lint:
	@scripts/need.sh cc buf
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	buf lint

## Heli beside Prio3. Run nothing else meanwhile.
bench:
	@scripts/need.sh cc
	cargo bench --locked --workspace --bench peers

## Installs the committed CLI from git and from its packages, and runs each one's demo.
install-test:
	@scripts/need.sh cc postgresql
	scripts/install-test.sh
