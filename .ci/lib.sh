# shellcheck shell=bash
# What the CI steps share. Each step installs what it needs, so it also runs alone.
set -euo pipefail

CI_CACHE=${CI_CACHE:-$HOME/.cache/rankwire-ci}
mkdir -p "$CI_CACHE"

# apt_install PACKAGE...: installs the Debian packages that are missing.
apt_install() {
    local package missing=()
    for package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    apt-get -qq -o DPkg::Lock::Timeout=300 update
    DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install -y --no-install-recommends \
        "${missing[@]}" >/dev/null
}

# conda_env NAME PACKAGE...: installs conda-forge packages once, and prints their prefix.
conda_env() {
    local prefix=$CI_CACHE/$1
    shift
    if [ ! -e "$prefix/.complete" ]; then
        rm -rf "$prefix"
        micromamba create -qy -p "$prefix" -c conda-forge "$@" >&2 || return
        touch "$prefix/.complete"
    fi
    echo "$prefix"
}
