# shellcheck shell=bash
# What the scripts that make clusters share. Each sets RUN, its folder, before it calls these.
LAB=${LAB_DIR:-/var/tmp/k8s-lab}
SELF=$(readlink -f "$0")
HERE=$(dirname "$SELF")
HUB=10.200.0.1

await() {  # await SECONDS CMD...
  local deadline=$((SECONDS + $1)); shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { echo "timed out: $* (logs: $RUN/log)" >&2; return 1; }
    sleep 0.2
  done
}

conda_install() {  # conda_install PREFIX ARGUMENTS...: one at a time, as they share a cache
  mkdir -p "$LAB"
  flock "$LAB/conda.lock" micromamba create -qy -p "$1" -c conda-forge "${@:2}" >&2
}

# The init process of the namespaces that `unshare --fork`, recorded in $RUN/$1.pid, made.
init_of() { [[ -f $RUN/$1.pid ]] && pgrep -P "$(cat "$RUN/$1.pid")" -f " _$1"; }
in_hub() { nsenter -t "$(init_of hub)" --net --mount --pid -- "$@"; }

end_init() {
  local init
  if init=$(init_of "$1"); then kill -9 "$init"; await 60 test ! -d "/proc/$init"; fi
}

# The caller's own cgroup in each hierarchy: a cluster nests below it, so the caller's limits hold.
note_cgroups() {
  if [[ -f /sys/fs/cgroup/cgroup.controllers ]]; then
    echo "cgroup v2-only hosts are not handled by this script; use minikube or k3s" >&2; return 1
  fi
  while IFS=: read -r _ name path; do
    [[ -z $name ]] || echo "/sys/fs/cgroup/${name#name=}${path%/}"
  done </proc/self/cgroup >"$RUN/cgroups"
}

enter_cgroup() {  # enter_cgroup NAME...: each name is one level deeper
  local parent group name
  while read -r parent; do
    group=$parent
    for name; do
      group+=/$name
      [[ -d $group ]] && [[ ! -f $parent/cpuset.cpus || -n $(cat "$group/cpuset.mems") ]] && continue
      mkdir -p "$group"
      if [[ -f $parent/cpuset.cpus ]]; then
        cat "$parent/cpuset.cpus" >"$group/cpuset.cpus"; cat "$parent/cpuset.mems" >"$group/cpuset.mems"
      fi
    done
    echo $BASHPID >"$group/cgroup.procs"
  done <"$RUN/cgroups"
}

remove_cgroup() {
  [[ -f $RUN/cgroups ]] || return 0
  while read -r parent; do
    find "$parent/$1" -depth -type d -exec rmdir {} + 2>/dev/null || true
  done <"$RUN/cgroups"
}

mount_cgroups() {
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controller _; do
    [[ -n $controller ]] || continue
    mkdir "/sys/fs/cgroup/${controller#name=}"
    mount -t cgroup -o "${controller/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controller#name=}"
  done </proc/self/cgroup
}

# kubelet rewrites these machine-wide settings: show it private copies instead.
shield_kernel_settings() {
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    copy=$(mktemp -p /run); echo "${setting#*=}" >"$copy"
    mount --bind "$copy" "/proc/sys/${setting%=*}"
  done
}

# The rest is for a hub, which runs the control plane, and nodes on its bridge.

start_hub() {  # start_hub PORT: also relays the API server to that port on loopback
  [[ -f $LAB/pause.tar ]] || "$HERE/image" pause "$LAB/pause.tar"
  setsid unshare --net --mount --pid --fork --kill-child --mount-proc "$SELF" _hub \
    </dev/null &>"$RUN/log/hub" &
  echo $! >"$RUN/hub.pid"
  setsid socat -b 131072 "TCP-LISTEN:$1,bind=127.0.0.1,reuseaddr,fork,nodelay,backlog=256" \
    "UNIX-CONNECT:$RUN/api.sock" </dev/null &>/dev/null &
  echo $! >"$RUN/relay.pid"
  await 120 kubectl get --raw /readyz
}

stop_hub() {  # stop_hub PORT
  end_init hub
  if [[ -f $RUN/relay.pid ]] && grep -qs "$RUN/api.sock" "/proc/$(cat "$RUN/relay.pid")/cmdline"; then
    kill "$(cat "$RUN/relay.pid")"
  fi
  remove_cgroup "k8s-lab-$1"
}

prepare_hub() {  # in the hub: the network, etcd and the relay's other half
  mount -t tmpfs tmpfs /run
  mount -t tmpfs tmpfs "$RUN/etcd"
  ip link set lo up
  ip link add lan type bridge
  ip addr add $HUB/24 dev lan
  ip link set lan up
  sysctl -qw net.ipv4.ip_forward=1
  etcd --data-dir "$RUN/etcd/data" &>"$RUN/log/etcd" &
  socat -b 131072 "UNIX-LISTEN:$RUN/api.sock,fork,backlog=256" TCP:$HUB:6443,nodelay 2>/dev/null &
}

start_dns() {
  printf '.:53 {\n bind %s\n kubernetes cluster.local in-addr.arpa {\n  kubeconfig %s lab\n }\n}\n' \
    $HUB "$RUN/inner.kubeconfig" >"$RUN/Corefile"
  coredns -conf "$RUN/Corefile" &>"$RUN/log/dns" &
}

start_node() { in_hub setsid -f "$SELF" _launch-node "$1" </dev/null &>"$RUN/log/node$1"; }

start_nodes() {
  for n in $(seq "$1"); do start_node "$n"; done
  for n in $(seq "$1"); do await 120 kubectl wait --for=condition=Ready --timeout=1s "node/node$n"; done
  await 60 kubectl get serviceaccount default
}

launch_node() {  # launch_node N PORT, in the hub: a network namespace on the bridge, and cgroups
  local name=node$1 address=10.200.0.$((10 + $1))
  ip link del "$name" 2>/dev/null || true
  ip netns del "$name" 2>/dev/null || true
  ip netns add "$name"
  ip link add "$name" type veth peer name eth0 netns "$name"
  ip link set "$name" master lan up
  ip -n "$name" link set lo up
  ip -n "$name" addr add "$address/24" dev eth0
  ip -n "$name" link set eth0 up
  ip -n "$name" route add default via $HUB
  ip route replace "10.201.$1.0/24" via "$address"
  enter_cgroup "k8s-lab-$2" "$name"
  echo $$ >"$RUN/$name.pid"
  exec ip netns exec "$name" unshare --mount --uts --ipc --cgroup --pid --fork --kill-child \
    --mount-proc "$SELF" _node "$1"
}

prepare_node() {  # prepare_node N CNI_VERSION, in the node
  hostname "node$1"
  mount -t tmpfs tmpfs /run
  mount -t tmpfs tmpfs /var/log
  echo "nameserver $HUB" >/run/resolv.conf  # the cluster's DNS: a pull fails at once
  mount --bind /run/resolv.conf /etc/resolv.conf
  mount_cgroups
  shield_kernel_settings
  sysctl -qw net.ipv4.ip_forward=1
  mkdir -p "$RUN/node$1/cni"
  cat >"$RUN/node$1/cni/10-pods.conflist" <<JSON
{"cniVersion": "$2", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0",
 "isDefaultGateway": true, "hairpinMode": true,
 "ipam": {"type": "host-local", "subnet": "10.201.$1.0/24"}}]}
JSON
}

start_proxy() {  # start_proxy N
  kube-proxy --kubeconfig "$RUN/inner.kubeconfig" --cluster-cidr 10.201.0.0/16 --conntrack-max-per-core 0 \
    --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 --oom-score-adj 0 \
    &>"$RUN/log/node$1-proxy" &
}
