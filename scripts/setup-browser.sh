#!/bin/sh
# Makes sure that there is a Chromium on PATH, which the viewer's tests drive.
set -eu

for name in chromium-headless-shell chromium chromium-browser google-chrome; do
    command -v $name >/dev/null && exit 0
done

if [ "$(id -u)" != 0 ] || ! grep -qs '^ID=debian' /etc/os-release; then
    printf '%s\n' "The viewer's tests need a Chromium on PATH. Install one, then run this again:" \
        "  Debian:  sudo apt-get install chromium-headless-shell fonts-dejavu-core" \
        "  others:  Chromium or Chrome, on PATH as chromium or google-chrome" >&2
    exit 1
fi
echo "Installing chromium-headless-shell"
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    chromium-headless-shell fonts-dejavu-core >/dev/null
