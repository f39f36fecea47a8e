#!/bin/bash
# Starts a real one-node cluster, runs tests/kubernetes against it, and removes it. Needs root on Debian, and micromamba.
# Given a command, it runs that in place of the tests.
#
# The cluster has its own network, mounts and process table (kubernetes-node.sh). Two loopback ports join it to this
# machine: its API server, and a registry.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin
KUBERNETES=1.34
tools=${XDG_CACHE_HOME:-$HOME/.cache}/benchreview/test-cluster-$KUBERNETES

stop() { printf '%s\n' "$@" >&2; exit 1; }
[ "$(id -u)" = 0 ] && [ -f /etc/debian_version ] || stop "The test cluster needs root on Debian."
docker image inspect debian:bookworm-slim >/dev/null || stop "Run make setup first."

missing=()
for need in containerd:containerd runc:runc ip:iproute2 socat:socat openssl:openssl; do
    command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
[ ${#missing[@]} = 0 ] && [ -e "$tools/complete" ] || apt-get update -qq
[ ${#missing[@]} = 0 ] ||
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
if [ ! -e "$tools/complete" ]; then
    command -v micromamba >/dev/null || stop "Install micromamba, which fetches Kubernetes from conda-forge."
    echo "Fetching Kubernetes $KUBERNETES into $tools"
    rm -rf "$tools"
    micromamba create -q -y -p "$tools" -c conda-forge etcd kubernetes-{server,node,client}=$KUBERNETES >/dev/null
    ( # Unpacked and not installed, so that no service starts.
        cd "$tools"
        apt-get download -qq -o APT::Sandbox::User=root busybox-static containernetworking-plugins docker-registry
        for package in *.deb; do dpkg-deb --extract "$package" debian && rm "$package"; done
    )
    touch "$tools/complete"
fi
PATH=$PATH:$tools/bin

state=$(mktemp -d -t benchreview-cluster.XXXXXX)
helpers=()
node=
clean_up() {
    set +e
    containers=$(ls "$state/containerd/io.containerd.runtime.v2.task/k8s.io" 2>/dev/null)
    # All else in the node's process table goes with its first process, and the node's mounts with the last.
    [ -z "$node" ] || kill -KILL $(cat "/proc/$node/task/$node/children")
    [ ${#helpers[@]} = 0 ] || kill "${helpers[@]}"
    wait
    for container in $containers ""; do rmdir /sys/fs/cgroup{,/*}/k8s.io/"$container"; done
    [ -z "${REGISTRY_HTTP_ADDR:-}" ] ||
        docker images --format '{{.Repository}}:{{.Tag}}' "$REGISTRY_HTTP_ADDR/*" | xargs -r docker rmi >/dev/null
    rm -rf "$state"
} 2>/dev/null
trap clean_up EXIT

read -r api_port registry_port < <(python3 -c '
import socket
print(*(s.getsockname()[1] for s in [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]))')

export REGISTRY_HTTP_ADDR=127.0.0.1:$registry_port
echo "{version: 0.1, storage: {filesystem: {rootdirectory: $state/registry}}}" >"$state/registry.yaml"
"$tools/debian/usr/bin/docker-registry" serve "$state/registry.yaml" >"$state/registry.log" 2>&1 &
helpers+=($!)
socat "UNIX-LISTEN:$state/registry.socket,fork" "TCP:$REGISTRY_HTTP_ADDR" 2>/dev/null &
helpers+=($!)
socat "TCP-LISTEN:$api_port,bind=127.0.0.1,fork,nodelay,backlog=1024" "UNIX:$state/api.socket" 2>/dev/null &
helpers+=($!)

echo "Starting a one-node cluster"
docker save debian:bookworm-slim >"$state/debian.tar"
nice unshare --net --mount --uts --pid --mount-proc --kill-child \
    scripts/kubernetes-node.sh "$state" "$tools" "$api_port" "$registry_port" >"$state/node.log" 2>&1 &
node=$!
# With the base layer there, each test's own push is small.
docker tag debian:bookworm-slim "$REGISTRY_HTTP_ADDR/benchreview:base"
docker push --quiet "$REGISTRY_HTTP_ADDR/benchreview:base" >/dev/null
deadline=$((SECONDS + 300))
until [ -e "$state/ready" ]; do
    kill -0 $node 2>/dev/null && [ $SECONDS -lt $deadline ] ||
        stop "$(tail -n 12 "$state"/*.log)" "The cluster did not start."
    sleep 0.2
done
echo "The cluster is ready after $SECONDS s"

export KUBECONFIG=$state/user.yaml TEST_CLUSTER=$state TEST_NODE=$node TEST_REGISTRY=$REGISTRY_HTTP_ADDR
[ $# != 0 ] || set -- .venv/bin/pytest -m kubernetes -n 4 --dist worksteal tests/kubernetes
"$@"
