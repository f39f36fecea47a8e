#!/bin/sh
# For an image with apt and Python 3.10 or later in its packages: Debian 12, Ubuntu 22.04 or newer.
set -eu
had_python=$(ls /usr/bin/python3 2>/dev/null || true)
apt-get update
apt-get install -y --no-install-recommends python3-venv ca-certificates
/usr/bin/python3 -m venv --copies venv
venv/bin/pip install --no-cache-dir "mini-swe-agent==$1"
# The test will not have this Python, so the model must not find it either.
[ -n "$had_python" ] || rm /usr/bin/python3*
