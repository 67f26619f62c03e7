#!/bin/sh
# The guest's init, in place of systemd. It runs only in the guest, from the files that guest.js packs.
set -e
cd /run/node
. ./env
export PATH=/usr/local/bin:/usr/sbin:/usr/bin

mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --make-rshared /
# kube-proxy exits without nf_conntrack.
modprobe -a virtio_net overlay br_netfilter veth nf_conntrack
echo 1 >/proc/sys/net/ipv4/ip_forward
# As on a node with 64 GiB. The default for this one's memory would bound a container's sockets before its limit does.
echo 786432 1048576 1572864 >/proc/sys/net/ipv4/tcp_mem
echo node >/proc/sys/kernel/hostname
echo node >/etc/machine-id
: >/etc/resolv.conf
ip link set lo up
ip link set eth0 up
ip address add "$NODE_IP/$PREFIX" dev eth0
ip route add default via "$HOST_IP"

# As systemd's slice does, this keeps the node's many threads from starving the Pods, whose weight is about the same.
echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/system
echo 40 >/sys/fs/cgroup/system/cpu.weight
echo $$ >/sys/fs/cgroup/system/cgroup.procs
# Spends memory to save CPU.
export GOGC=400
# A switch of processes is slow to emulate. So let timers fire together, and let no waking process push another aside.
echo 5000000 >/proc/$$/timerslack_ns
chrt --batch --pid 0 $$
containerd --config containerd.toml --log-level warn &
kube-proxy --kubeconfig kubeconfig --cluster-cidr "$POD_RANGE" --nodeport-addresses primary --iptables-sync-period 10m &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.2; done
# A container that is still starting counts as dead. With room for only one, the run before it would lose its log.
exec kubelet --kubeconfig kubeconfig --config kubelet.json --node-ip "$NODE_IP" --housekeeping-interval 5m \
  --maximum-dead-containers-per-container 2
