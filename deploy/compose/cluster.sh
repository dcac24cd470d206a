#!/bin/sh
# `launch` starts the cluster and copies out what the CLI and the SDK need. `destroy` removes it,
# with its data. Any other arguments go to Compose.
set -eu
cd "$(dirname "$0")"
state=${HELI_STATE:-$PWD/state}

compose() {
    if docker compose version >/dev/null 2>&1; then docker compose "$@"; else docker-compose "$@"; fi
}

launch() {
    compose build
    compose up --detach --scale "aggregator=${AGGREGATORS:-1}" || explain "The cluster did not start."
    bootstrap=$(compose ps --all --quiet bootstrap)
    [ "$(docker wait "$bootstrap")" = 0 ] || explain "The bootstrap failed."
    (umask 077 && mkdir -p "$state")
    for file in heli.toml roots.crt client-config.json; do
        docker cp "$bootstrap:/operator/$file" "$state/"
    done >&2
}

explain() {
    compose logs --tail 20
    echo "$1 The last lines of each log are above." >&2
    exit 1
}

case $* in
launch)
    launch >&2
    cat <<NEXT

The cluster is up, with Prometheus at http://localhost:${PROMETHEUS_PORT:-9090}.
The console is at https://localhost:${AGGREGATOR_ADMIN_PORT:-7401}, with the tokens in heli.toml.
An app needs $state/client-config.json. For the CLI:

    export HELI_CONFIG='$state/heli.toml'
    heli submit app-health --input examples/app-health.csv
    heli round close app-health --early
    heli result app-health
NEXT
    command -v heli >/dev/null || printf '\nInstall it first: cargo install --locked --path crates/cli\n'
    ;;
destroy)
    compose --profile grafana down --volumes --remove-orphans
    rm -rf "$state/clients" "$state/heli.toml" "$state/roots.crt" "$state/client-config.json"
    ;;
*) compose "$@" ;;
esac
