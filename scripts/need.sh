#!/bin/sh
# Installs whichever of the named tools is missing: cc, c++, postgresql, valgrind, buf.
set -eu
tools=$(cd "$(dirname "$0")/.." && pwd)/target/tools

has() { command -v "$1" >/dev/null 2>&1; }

is_present() {
    case $1 in
    postgresql)
        # The places where `heli` looks.
        has initdb && return
        for initdb in /usr/lib/postgresql/*/bin/initdb /usr/*/bin/initdb \
            /opt/homebrew/opt/*/bin/initdb /usr/local/opt/*/bin/initdb; do
            [ -x "$initdb" ] && return
        done
        return 1
        ;;
    valgrind) [ "$(uname)" != Linux ] || has valgrind ;; # Its one test runs on Linux alone.
    *) has "$1" ;;
    esac
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

from_conda_forge() {
    [ -d "$tools/conda-meta" ] && verb=install || verb=create
    micromamba "$verb" --yes --quiet --prefix "$tools" --channel conda-forge "$1"
}

install() {
    case $1 in
    cc | c++) debian=build-essential fedora=gcc-c++ ;;
    postgresql) debian=postgresql fedora=postgresql-server ;;
    valgrind) debian=valgrind fedora=valgrind ;;
    *) debian='' fedora='' ;;
    esac
    # Without root, conda-forge needs no password. Root runs PostgreSQL as another user, who may
    # not be able to enter this checkout, so root takes the system's package.
    if has micromamba && [ "$debian" != build-essential ] && { [ -z "$debian" ] || [ "$(id -u)" != 0 ]; }; then
        from_conda_forge "$1"
    elif has apt-get && [ -n "$debian" ]; then
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$debian"
    elif has dnf && [ -n "$fedora" ]; then
        as_root dnf install --assumeyes "$fedora"
    elif has brew && [ "$debian" != build-essential ]; then
        brew install "$1"
    else
        echo "No package manager here has $1. Install it, or micromamba, and try again." >&2
        exit 1
    fi
}

for tool; do
    if ! is_present "$tool"; then
        echo "Installing $tool" >&2
        install "$tool" >&2
    fi
done
