#!/bin/sh
# The guest's init, in place of systemd. It runs only in the guest, from the files that guest.js packs.
cd /run/node
. ./env
export PATH=/usr/local/bin:/usr/sbin:/usr/bin

mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --make-rshared /
# kube-proxy exits without nf_conntrack.
modprobe -a virtio_net overlay br_netfilter veth nf_conntrack
echo 1 >/proc/sys/net/ipv4/ip_forward
echo node >/proc/sys/kernel/hostname
echo node >/etc/machine-id
: >/etc/resolv.conf
ip link set lo up
ip link set eth0 up
ip address add "$NODE_IP/$PREFIX" dev eth0
ip route add default via "$HOST_IP"

# Spends memory to save CPU.
export GOGC=400
containerd --config containerd.toml --log-level warn &
kube-proxy --kubeconfig kubeconfig --cluster-cidr "$POD_RANGE" --nodeport-addresses primary --iptables-sync-period 10m &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.2; done
exec kubelet --kubeconfig kubeconfig --config kubelet.json --node-ip "$NODE_IP" --housekeeping-interval 5m
