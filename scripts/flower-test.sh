#!/bin/sh
# Installs the Python SDK's wheel beside Flower, and runs the app of docs/flower.md and the example with it.
set -eu
cd "$(dirname "$0")/.."
tools=target/tools-flower
python3 -m venv "$tools"
"$tools/bin/pip" install --quiet 'flwr==1.42.*' 'pytest==9.*' scikit-learn matplotlib
# `make python-test` leaves its own library in the package, and a wheel must not have two.
rm -f sdk/python/python/heli/_native.abi3.so
# The test needs no speed, and an optimised build takes far longer.
MATURIN_PEP517_ARGS='--profile dev' "$tools/bin/pip" install --quiet --force-reinstall --no-deps ./sdk/python
PYTHONPATH=examples/flower "$tools/bin/pytest" tests/flower "$@"
