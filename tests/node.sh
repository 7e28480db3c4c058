# shellcheck shell=bash
# What the suites that need Node share. Source it, with `suite` set to the suite's name.

fail() {
    echo "${suite:?}: $*" >&2
    exit 1
}

# Prints the absolute path of the binary under test.
binary_at() {
    [[ -f ${1-} && -x $1 ]] || fail "give the path of a built km-agent-dispatch"
    echo "$(cd "$(dirname "$1")" && pwd)/$(basename "$1")"
}

# Puts these pinned packages, and no others, in target/SUITE. No install script runs, only `after_install`.
install_packages() {
    local prefix=$PWD/target/$suite
    command -v npm >/dev/null || fail "npm was not found. Install Node 20 or later."
    if [[ ! -f $prefix/installed || $(<"$prefix/installed") != "$*" ]]; then
        rm -rf "$prefix"
        mkdir -p "$prefix"
        npm install --prefix "$prefix" --no-package-lock --no-audit --no-fund --ignore-scripts "$@"
        after_install "$prefix"
        echo "$*" >"$prefix/installed"
    fi
}

after_install() { :; }
