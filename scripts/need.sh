#!/bin/sh
# Installs whichever of the named tools is missing: the ones in `install` below.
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
    chromium) has chromium || has chromium-browser || has google-chrome ;;
    pgbouncer) has pgbouncer || [ -x /usr/sbin/pgbouncer ] ;;
    libfaketime) find /usr/lib* /usr/local/lib -maxdepth 3 -name libfaketimeMT.so.1 2>/dev/null | grep -q . ;;
    wasm32) [ -x "$tools-wasm/bin/cargo" ] || [ -d "$(rustc --print target-libdir --target wasm32-unknown-unknown)" ] ;;
    kotlin) [ -x "$tools-kotlin/bin/ktlint" ] ;;
    dp-accounting) "$tools-python/bin/python" -c 'import dp_accounting' 2>/dev/null ;;
    torch) [ -x "$tools-torch/bin/pytest" ] ;;
    mingw) has x86_64-w64-mingw32-gcc ;;
    jna) [ -e /usr/share/java/jna.jar ] ;;
    cni-plugins) has cnitool ;;
    mypy | pytest | ruff | schemathesis) [ -x "$tools-python/bin/$1" ] ;;
    selenium) "$tools-python/bin/python" -c 'import pytest, selenium' 2>/dev/null ;;
    python-sdk) [ -x "$tools-python/bin/flwr" ] && [ -x "$tools-python/bin/pytest" ] ;;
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

# A whole Rust, because a standard library suits only the compiler of its own version.
wasm32_from_conda_forge() {
    micromamba create --yes --quiet --prefix "$tools-wasm" --channel conda-forge \
        rust=1.94.0 rust-std-wasm32-unknown-unknown=1.94.0
}

from_pypi() {
    python3 -m venv "$tools-python"
    "$tools-python/bin/pip" install --quiet "$@"
}

install() {
    debian='' fedora='' conda=$1
    case $1 in
    cc | c++) debian=build-essential fedora=gcc-c++ conda='' ;;
    postgresql) debian=postgresql fedora=postgresql-server ;;
    pgbouncer | valgrind) debian=$1 fedora=$1 ;;
    chromium | debootstrap | containerd | iptables | libfaketime) debian=$1 fedora=$1 conda='' ;;
    ip) debian=iproute2 fedora=iproute conda='' ;;
    helm) conda=kubernetes-helm ;;
    kubectl) conda=kubernetes-client ;;
    kubelet) conda=kubernetes-node ;;
    kube-apiserver) conda=kubernetes-server ;;
    node) conda=nodejs ;;
    tsc) conda=typescript ;;
    wasm-opt) conda=binaryen ;;
    chromedriver) debian=chromium-driver fedora=chromedriver conda='' ;;
    firefox) debian=firefox-esr fedora=firefox conda='' ;;
    selenium) from_pypi 'pytest==9.*' 'selenium==4.*'; return ;;
    wasm32) rustup target add wasm32-unknown-unknown || wasm32_from_conda_forge; return ;;
    biome | buf | cargo-deny | cni-plugins | coredns | etcd | geckodriver | jq | shellcheck | traefik) ;;
    mingw) debian=gcc-mingw-w64-x86-64 fedora=mingw64-gcc conda='' ;;
    wine) debian=wine fedora=wine conda='' ;;
    jna) debian=libjna-java fedora=jna conda='' ;;
    kotlin) micromamba create --yes --quiet --prefix "$tools-kotlin" --channel conda-forge kotlin ktlint; return ;;
    uniffi-bindgen) cargo install uniffi@0.33.0 --locked --debug --features cli --bin "$1" --root "$tools"; return ;;
    mypy) from_pypi 'mypy==1.*'; return ;;
    pytest) from_pypi 'pytest==9.*' 'PyYAML==6.*'; return ;;
    python-sdk) from_pypi 'pytest==9.*' 'flwr==1.42.*' numpy pandas pandas-stubs scikit-learn matplotlib; return ;;
    # It pins a typing-extensions that is too old for Flower, and works with a newer one.
    dp-accounting) from_pypi absl-py attrs dm-tree mpmath scipy && from_pypi --no-deps 'dp-accounting==0.7.*'; return ;;
    torch) micromamba create --yes --quiet --prefix "$tools-torch" --channel conda-forge pytorch-cpu numpy pytest; return ;;
    schemathesis) from_pypi 'schemathesis==4.*' requests; return ;;
    ruff) from_pypi 'ruff==0.14.*'; return ;;
    esac
    # Without root, conda-forge needs no password. Root runs PostgreSQL as another user, who may
    # not be able to enter this checkout, so root takes the system's package.
    if has micromamba && [ -n "$conda" ] && { [ -z "$debian" ] || [ "$(id -u)" != 0 ]; }; then
        from_conda_forge "$conda"
    elif has apt-get && [ -n "$debian" ]; then
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$debian"
    elif has dnf && [ -n "$fedora" ]; then
        as_root dnf install --assumeyes "$fedora"
    elif has brew && [ -n "$conda" ]; then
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
