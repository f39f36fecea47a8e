#!/bin/sh
# For an image with apt. OpenCode is one native program, so npm is needed only to fetch it.
set -eu
had_npm=$(command -v npm || true)
apt-get update
[ -n "$had_npm" ] || apt-get install -y --no-install-recommends npm ca-certificates
case $(uname -m) in aarch64) machine=arm64 ;; *) machine=x64-baseline ;; esac
npm pack --cache /tmp/npm "opencode-linux-$machine@$1"
tar -xzf opencode-*.tgz --strip-components 1 package/bin
# Its search tools need ripgrep, which it would otherwise download.
apt-get download ripgrep
dpkg-deb --fsys-tarfile ripgrep*.deb | tar -x --strip-components 2 ./usr/bin/rg
rm -r opencode-*.tgz ripgrep*.deb /tmp/npm
# The test will not have Node, so the model must not find it either.
[ -n "$had_npm" ] || apt-get purge -y --autoremove npm
