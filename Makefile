# Tools that had to be installed without root live here.
export PATH := $(PATH):$(CURDIR)/target/tools/bin
PYTHON := $(CURDIR)/target/tools-python/bin
# Many tests wait on timers, so more of them run at once than a small machine has cores.
export RUST_TEST_THREADS ?= 4

.PHONY: demo test python-test web sdk-test browser-test console-test flower-test torch-test jvm-test cross-test lint bench bench-web bench-console bench-vectors bench-masks wheel-test loadtest chaos fleet neighbours overload tenants fuzz install-test up down images compose-test chart-test helm-test

## One whole round on a throwaway cluster, with dropouts and cheaters.
demo:
	@scripts/need.sh cc postgresql
	cargo run --locked --release --bin heli -- demo

## The Rust and Python tests, on real PostgreSQL and gRPC.
test:
	@scripts/need.sh cc postgresql pgbouncer libfaketime valgrind chromium node
	scripts/build-wasm.sh
	cargo test --locked --workspace
	@$(MAKE) --no-print-directory python-test
	@$(MAKE) --no-print-directory sdk-test
	@$(MAKE) --no-print-directory console-test ARGS="-m 'not long'"

python-test:
	@scripts/need.sh postgresql python-sdk dp-accounting
	scripts/python-dev.sh
	$(PYTHON)/pytest sdk/python $(ARGS)

## The web package, in sdk/web/dist.
web:
	scripts/build-web.sh

## The scenarios that all SDKs share, and the web package in Chromium. It leaves out what the next three run.
sdk-test: web
	@scripts/need.sh postgresql chromium chromedriver node selenium
	scripts/python-dev.sh
	$(PYTHON)/pytest tests/sdks -k 'not firefox and not kotlin and not windows' $(ARGS)

## The web package in Chromium, Firefox and Node, against real services.
browser-test: web
	@scripts/need.sh cc postgresql chromium chromedriver firefox geckodriver node selenium
	cargo build --locked --workspace --lib --tests
	$(PYTHON)/pytest tests/sdks/test_browsers.py tests/sdks/test_package.py $(ARGS)

## Both consoles in Chromium, and the JSON API under schemathesis. It leaves pictures in target/console-pictures.
console-test:
	@scripts/need.sh cc postgresql chromium chromedriver selenium schemathesis
	cargo build --locked --workspace --lib --tests
	$(PYTHON)/pytest tests/console $(ARGS)

## The app of docs/flower.md on a real SuperLink and SuperNodes, and the digits example, from an installed wheel.
flower-test:
	@scripts/need.sh cc postgresql
	scripts/flower-test.sh $(ARGS)

## PyTorch's state dicts, in and out of the Python SDK.
torch-test:
	@scripts/need.sh postgresql torch
	scripts/python-dev.sh
	PYTHONPATH=$(CURDIR)/sdk/python/python target/tools-torch/bin/pytest sdk/python/tests/test_models.py $(ARGS)

## The Kotlin SDK on a JVM, against real services.
jvm-test:
	@scripts/need.sh postgresql selenium
	scripts/build-kotlin.sh tests/sdks/drivers/Driver.kt
	$(PYTHON)/pytest tests/sdks -k kotlin $(ARGS)

## Compiles the phones' library for Android, iOS and Windows, and runs the Rust SDK and the CLI under Wine.
cross-test:
	@scripts/need.sh cc postgresql selenium mingw wine
	scripts/cross-build.sh
	cargo build --locked --workspace --lib --tests
	$(PYTHON)/pytest tests/sdks -k windows $(ARGS)

lint:
	@scripts/need.sh c++ biome buf cargo-deny kotlin mypy ruff shellcheck python-sdk
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	RUSTDOCFLAGS="--deny warnings" cargo doc --locked --workspace --no-deps
	cargo deny --locked check bans licenses sources
	scripts/check-sdk-core.sh
	scripts/check-client-wheel.sh
	$(PYTHON)/python scripts/check_structure.py
	buf lint
	biome ci
	CONDA_PREFIX=target/tools-kotlin PATH=target/tools-kotlin/bin:$$PATH ktlint 'sdk/mobile/**/*.kt' 'tests/sdks/**/*.kt' 'examples/**/*.kt'
	$(PYTHON)/ruff format --check
	$(PYTHON)/ruff check
	$(PYTHON)/mypy
	shellcheck .ci/run scripts/*.sh deploy/compose/*.sh deploy/tests/stand-ins/*.sh tests/fixtures/*/make.sh

## Heli beside Prio3, and against its targets. Run nothing else meanwhile. `ARGS=--help` lists its parts.
bench:
	@scripts/need.sh cc postgresql
	cargo bench --locked --workspace --bench peers -- $(ARGS)

## The web package's size and speed, against their targets.
bench-web: web
	@scripts/need.sh cc postgresql chromium chromedriver selenium
	cargo build --locked --workspace --lib --tests
	cargo build --locked --release --workspace --bin heli
	$(PYTHON)/pytest --quiet --capture=no --tb=no tests/sdks/bench_web.py

## The consoles' pages with 1,000 rounds and 1,000 populations, against 10.
bench-console:
	@scripts/need.sh cc postgresql chromium chromedriver selenium schemathesis
	cargo build --locked --release --workspace --bin heli
	$(PYTHON)/pytest --quiet --capture=no --tb=short tests/console/bench_console.py

## Vectors beside Flower's SecAgg+. `ARGS=thousand` runs a round of 1,000 clients.
bench-vectors:
	@scripts/need.sh postgresql
	scripts/python-dev.sh release
	FLWR_TELEMETRY_ENABLED=0 PYTHONPATH=examples/flower $(PYTHON)/python loadtest/flower/compare.py $(ARGS)

## A round of masks with 1,000 clients, beside SecAgg+.
bench-masks:
	@scripts/need.sh postgresql
	scripts/python-dev.sh release
	FLWR_TELEMETRY_ENABLED=0 PYTHONPATH=examples/flower $(PYTHON)/python loadtest/flower/masks.py

## Installs the committed Python SDK from a wheel and from git, and runs a round with each.
wheel-test:
	@scripts/need.sh cc postgresql
	scripts/wheel-test.sh

## As in `make loadtest ARGS="--clients 100000 --flags 32"`.
loadtest:
	@scripts/need.sh cc postgresql
	@cargo run --locked --release --package heli-loadtest --bin heli-loadtest -- $(ARGS)

## Drills on real services. Pass flags as in `make chaos ARGS="--seed 2"`.
chaos fleet neighbours overload tenants:
	@scripts/need.sh cc postgresql libfaketime
	cargo build --locked --release --workspace --bin heli-drill
	$${CARGO_TARGET_DIR:-target}/release/heli-drill $@ $(ARGS)

## Each fuzz target for five minutes, or those that ARGS names.
fuzz:
	@scripts/need.sh c++
	scripts/fuzz.sh 300 $(ARGS)

## Installs the committed CLI from git and from its packages, and runs each one's demo.
install-test:
	@scripts/need.sh cc postgresql
	scripts/install-test.sh

## The cluster of deploy/compose. `make up AGGREGATORS=3` scales it.
up:
	@deploy/compose/cluster.sh launch

## Deletes that cluster, with its data.
down:
	@deploy/compose/cluster.sh destroy

## Heli's images on stand-ins for the public ones. BUILD_PROFILE=quick leaves them unoptimised.
images:
	@scripts/need.sh debootstrap pytest
	$(PYTHON)/python deploy/tests/images.py $(FURTHER_IMAGES)

compose-test: images
	$(PYTHON)/pytest deploy/tests/test_alerts.py deploy/tests/test_compose.py $(ARGS)

chart-test:
	@scripts/need.sh pytest helm
	$(PYTHON)/pytest deploy/tests/test_chart.py

## As root. The cluster has its own network, mounts and processes, and ends with the test.
helm-test: FURTHER_IMAGES = loadtest
helm-test: chart-test images
	@scripts/need.sh containerd ip iptables kubectl kubelet kube-apiserver etcd coredns cni-plugins traefik jq
	$(PYTHON)/python deploy/tests/last_release.py
	unshare --net --mount --pid --fork --kill-child --mount-proc \
		sh -c '$(PYTHON)/pytest deploy/tests/test_helm.py $(ARGS) & wait $$!'
