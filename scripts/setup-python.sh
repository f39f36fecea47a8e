#!/bin/sh
# Creates .venv with this checkout installed at the versions in constraints.txt. Does nothing if that is up to date.
set -eu
cd "$(dirname "$0")/.."

wanted="$PWD $(cat pyproject.toml constraints.txt | cksum)"
[ -x .venv/bin/bench ] && [ "$(cat .venv/installed 2>/dev/null)" = "$wanted" ] && exit 0

python=
for candidate in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
        python=$candidate
        break
    fi
done
if ! "${python:-false}" -c 'import ensurepip' 2>/dev/null; then
    if [ "$(id -u)" != 0 ] || [ ! -f /etc/debian_version ]; then
        echo "Install Python 3.11 or later with its venv module (Debian, Ubuntu: python3-venv), then run this again." >&2
        exit 1
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq python3-venv >/dev/null
    python=/usr/bin/python3
fi

echo "Installing benchreview into .venv"
[ -x .venv/bin/pip ] || "$python" -m venv .venv
.venv/bin/python -m pip install --quiet --quiet --constraint constraints.txt --editable '.[dev]'
.venv/bin/python -m compileall -q -x /data/ runtime/benchreview
echo "$wanted" >.venv/installed
