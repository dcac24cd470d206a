#!/bin/sh
# Installs the Python SDK in the two ways that users do, and runs a round from an empty folder with each.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR="$checkout/target"
cd "$scratch"
cp "$checkout/examples/vector.py" .

run_round() {
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet "$2"
    "$1/bin/python" vector.py | grep -F '[2. 2. 2. ... 2. 2. 2.]'
}

# A clone has no library from `make python-test` in its package.
git clone --quiet "$checkout" clone
python3 -m pip wheel --quiet --no-deps --wheel-dir wheels ./clone/sdk/python
python3 -m pip wheel --quiet --no-deps --wheel-dir client-wheels \
    --config-settings maturin.build-args=--no-default-features ./clone/sdk/python
rm -rf clone
wc -c wheels/*.whl client-wheels/*.whl
run_round from-wheel wheels/heli-*.whl
run_round from-git "git+file://$checkout#subdirectory=sdk/python"

# The client-only wheel reports to a cluster that the full one runs.
python3 -m venv client-only
client-only/bin/pip install --quiet client-wheels/heli-*.whl
from-wheel/bin/python "$checkout/tests/wheels/client_only.py" client-only/bin/python
