#!/bin/sh
# Makes sure that a Docker engine answers and has debian:bookworm-slim, on which the examples and tests build.
set -eu
PATH=$PATH:/usr/sbin:/sbin
BASE=debian:bookworm-slim

answers() { docker info >/dev/null 2>&1; }
root_on_debian() { [ "$(id -u)" = 0 ] && [ -f /etc/debian_version ]; }
stop() { printf '%s\n' "$@" >&2; exit 1; }
install() {
    echo "Installing $*"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

if ! answers; then
    [ -z "${DOCKER_HOST:-}" ] || stop "No engine answers at DOCKER_HOST=$DOCKER_HOST. Start it, or unset DOCKER_HOST."
    root_on_debian || stop "No Docker engine answers. Install and start one, then run this again:" \
        "  Debian, Ubuntu:  sudo apt-get install docker.io && sudo usermod -aG docker \$USER  (then log in again)" \
        "  macOS, Windows:  Docker Desktop, or another engine that the docker command can reach"
    command -v dockerd >/dev/null || install docker.io
    command -v docker >/dev/null || install docker-cli
    if [ -d /run/systemd/system ]; then
        systemctl start docker
    elif ! answers; then
        echo "Starting a Docker engine that leaves this machine's network alone (log: /var/log/benchreview-dockerd.log)"
        setsid dockerd --bridge=none --iptables=false --ip-forward=false --ip-masq=false \
            >/var/log/benchreview-dockerd.log 2>&1 </dev/null &
    fi
    tries=0
    until answers; do
        [ $((tries += 1)) -lt 120 ] || stop "The engine did not start. See /var/log/benchreview-dockerd.log."
        sleep 0.5
    done
fi

docker image inspect $BASE >/dev/null 2>&1 && exit 0
echo "Fetching $BASE"
docker pull --quiet $BASE >/dev/null 2>&1 && exit 0

root_on_debian || stop "$BASE could not be pulled. Give the engine a registry, or load that image with docker load."
echo "No registry answers, so $BASE is built from Debian's packages"
command -v mmdebstrap >/dev/null || install mmdebstrap
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mmdebstrap --quiet --variant=apt bookworm "$scratch/base.tar"
docker import --change 'CMD ["bash"]' "$scratch/base.tar" $BASE >/dev/null
