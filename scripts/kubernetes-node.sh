#!/bin/bash
# The test cluster: the first process of the namespaces that test-kubernetes.sh makes.
set -euo pipefail
[ $$ = 1 ] || { echo "Run scripts/test-kubernetes.sh, which gives this script namespaces of its own." >&2; exit 1; }
state=$1 tools=$2 api_port=$3 registry_port=$4
cd "$state"
ADDRESS=10.200.0.1

start() { "$@" >"$1.log" 2>&1 & }
await() { until "$@" >await.log 2>&1; do sleep 0.2; done; }

# Keep the node's files, and the kernel settings that a kubelet insists on, away from the machine's own.
for folder in /run /var/lib /var/log; do mount -t tmpfs none $folder; done
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1 vm/panic_on_oom=0 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=/proc/sys/${setting%=*}
    echo "${setting#*=}" >"/run/${file##*/}"
    [ ! -e "$file" ] || mount --bind "/run/${file##*/}" "$file"
done
hostname node
ip link set lo up
ip link add node0 type veth peer name node1
ip address add $ADDRESS/24 dev node0
ip link set node0 up
ip link set node1 up
socat UNIX-LISTEN:api.socket,fork,backlog=1024 "TCP:127.0.0.1:$api_port,nodelay" 2>/dev/null &
socat "TCP-LISTEN:$registry_port,bind=127.0.0.1,fork" UNIX:registry.socket 2>/dev/null &

openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=test-cluster \
    -addext subjectAltName=IP:127.0.0.1
admin_token=$(openssl rand -hex 16)
echo "$admin_token,admin,admin,system:masters" >tokens.csv
kubeconfig() {
    cat <<END
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test, namespace: benchreview}}]
clusters: [{name: test, cluster: {server: "https://127.0.0.1:$api_port", certificate-authority: $state/certificate.pem}}]
users: [{name: test, user: {token: "$1"}}]
END
}
kubeconfig "$admin_token" >admin.yaml
export KUBECONFIG=$state/admin.yaml KUBECACHEDIR=$state/kubectl

ETCD_UNSUPPORTED_ARCH=arm64 start etcd --data-dir /run/etcd
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port "$api_port" --advertise-address $ADDRESS \
    --tls-cert-file certificate.pem --tls-private-key-file key.pem --token-auth-file tokens.csv \
    --authorization-mode RBAC --service-account-key-file certificate.pem --service-account-signing-key-file key.pem \
    --service-account-issuer test-cluster --service-cluster-ip-range 10.201.0.0/24 \
    --kubelet-client-certificate certificate.pem --kubelet-client-key key.pem \
    --kubelet-preferred-address-types InternalIP \
    --feature-gates MutatingAdmissionPolicy=true --runtime-config admissionregistration.k8s.io/v1beta1=true

mkdir cni
cat >cni/bridge.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "isGateway": true,
  "ipam": {"type": "host-local", "subnet": "10.202.0.0/16", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
cat >containerd.toml <<END
version = 2
root = "$state/images"
state = "$state/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:test"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "$tools/debian/usr/lib/cni", conf_dir = "$state/cni"}
END
start containerd --config containerd.toml

# BusyBox is both the backend's helper and, asleep, each pod's pause container.
mkdir -p busybox/bin image
cp "$(find "$tools/debian" -type f -path '*/bin/busybox')" busybox/bin/
tar -C busybox -cf image/layer.tar bin
cat >image/config.json <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"Env": ["PATH=/bin"], "Cmd": ["/bin/busybox", "sleep", "1000000"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <image/layer.tar | cut -c-64)"]}}
END
echo '[{"Config": "config.json", "RepoTags": ["localhost/busybox:test"], "Layers": ["layer.tar"]}]' >image/manifest.json
tar -C image -cf busybox.tar manifest.json config.json layer.tar
await ctr version
for image in busybox debian; do ctr --namespace k8s.io images import $image.tar; done

cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: $state/certificate.pem}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
# Resizing a pod, which a deletion can set off, crashes a kubelet that has no cgroups for pods.
featureGates: {KubeletInUserNamespace: true, InPlacePodVerticalScaling: false}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
volumePluginDir: $state/volume-plugins
volumeStatsAggPeriod: 5s
resolvConf: ""
END
await kubectl get --raw /readyz
start kubelet --config kubelet.yaml --kubeconfig admin.yaml --root-dir "$state/kubelet" --node-ip $ADDRESS
start kube-scheduler --kubeconfig admin.yaml --leader-elect=false --secure-port 0
start kube-controller-manager --kubeconfig admin.yaml --leader-elect=false --secure-port 0 \
    --controllers garbagecollector,job,ttl-after-finished,serviceaccount,resourcequota,nodelifecycle,root-ca-cert-publisher

# The tests get no more rights than the manual gives to users.
kubectl apply --filename "$OLDPWD/sandboxes/kubernetes/access.yaml"
kubeconfig "$(kubectl create token controller --duration 24h)" >user.yaml
await kubectl get serviceaccount default
await kubectl wait node/node --for condition=Ready --timeout 300s
touch ready
wait -n # if one part ends, so does the cluster, and the tests fail at once
