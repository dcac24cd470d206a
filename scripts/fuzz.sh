#!/bin/sh
# Runs each fuzz target for the given seconds, from seeds made of the frozen vectors.
set -eu
cd "$(dirname "$0")/.."
seconds=$1
corpus=target/fuzz-corpus
command -v cargo-fuzz >/dev/null || cargo install --locked cargo-fuzz

unhex() { perl -e 'print pack "H*", shift' "$1"; }
vector() { unhex "$(sed -n "s/.*\"$1\": \"\([0-9a-f]*\)\".*/\1/p" tests/vectors/v1.json)"; }

mkdir -p $corpus/report $corpus/ticket $corpus/slot_set $corpus/task $corpus/transcript
vector report >$corpus/report/sealed
head -c 608 /dev/zero >$corpus/report/body
vector register_response >$corpus/ticket/ticket
vector register_request >$corpus/ticket/application
unhex 3a30000001000000000001001000000001000500 >$corpus/slot_set/array
unhex 3b3000000100006300010000006300 >$corpus/slot_set/run
cp examples/*.toml examples/*/*.toml $corpus/task
cp tests/vectors/v1.transcript $corpus/transcript

# Without a sanitizer it runs on stable Rust, and Heli has no unsafe code for one to check.
for target in report ticket slot_set task transcript; do
    cargo fuzz run --sanitizer none --debug-assertions "$target" "$corpus/$target" -- \
        -max_total_time="$seconds" -max_len=16384 -timeout=10 -malloc_limit_mb=64 -rss_limit_mb=512
done
