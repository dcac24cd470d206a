# Tools that had to be installed without root live here.
export PATH := $(PATH):$(CURDIR)/target/tools/bin

.PHONY: demo test lint bench chaos overload tenants fuzz install-test

## One whole round on a throwaway cluster, with dropouts and cheaters.
demo:
	@scripts/need.sh cc postgresql
	cargo run --locked --release --bin heli -- demo

## Every test, on real PostgreSQL and gRPC.
test:
	@scripts/need.sh cc postgresql valgrind
	cargo test --locked --workspace

lint:
	@scripts/need.sh c++ buf
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	buf lint

## Heli beside Prio3. Run nothing else meanwhile.
bench:
	@scripts/need.sh cc
	cargo bench --locked --workspace --bench peers

## Drills on real processes. Pass flags as in `make chaos ARGS="--seed 2"`.
chaos overload tenants:
	@scripts/need.sh cc postgresql
	cargo build --locked --release --workspace --bin heli-drill
	$${CARGO_TARGET_DIR:-target}/release/heli-drill $@ $(ARGS)

## Each fuzz target for five minutes.
fuzz:
	@scripts/need.sh c++
	scripts/fuzz.sh 300

## Installs the committed CLI from git and from its packages, and runs each one's demo.
install-test:
	@scripts/need.sh cc postgresql
	scripts/install-test.sh
