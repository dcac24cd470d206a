#!/bin/sh
# Checks that the Python SDK's client-only build links no server and no database driver.
set -eu
cd "$(dirname "$0")/.."
tree=$(cargo tree --locked --package heli-python --no-default-features --edges normal --prefix none)
if echo "$tree" | grep -E '^(heli-(aggregator|decryptor|service|local)|sqlx) '; then
    echo "The client-only wheel must not depend on those." >&2
    exit 1
fi
