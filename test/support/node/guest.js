// A virtual machine with a kubelet, containerd and kube-proxy. Its one link is a tap device in the tests' network.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { assertOwnNetwork } from '../kubelet/sandbox.js';
import { findProgram, scratch, start, write } from '../processes.js';
import { cachePath } from './cache.js';

// From the ranges that are reserved for documentation.
export const HOST_IP = '192.0.2.129';
const NODE_IP = '192.0.2.130';
const PREFIX = 30;
const POD_RANGE = '203.0.113.0/24';

export const SANDBOX_IMAGE = 'sandbox';

/** QEMU translates a program anew for each address that it is loaded at, and its other clocks are slow to read. */
const FOR_SPEED = 'norandmaps tsc=reliable mitigations=off init_on_alloc=0 audit=0 apparmor=0 preempt=none';

const CONTAINERD = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${SANDBOX_IMAGE}"
cni = { bin_dir = "/usr/lib/cni", conf_dir = "/run/node/cni" }
registry = { config_path = "/run/node/registries" }
`;

const CNI = {
  cniVersion: '1.0.0',
  name: 'pods',
  plugins: [
    {
      type: 'bridge',
      isDefaultGateway: true,
      hairpinMode: true,
      ipam: { type: 'host-local', subnet: POD_RANGE },
    },
  ],
};

const KUBELET = {
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  authentication: { x509: { clientCAFile: '/run/node/ca.crt' } },
  // Nothing answers there. Without one, every Pod gets a warning.
  clusterDNS: ['198.51.100.10'],
};

/** Routes the Pods' addresses to the guest, which kube-proxy lets reach the Services' too. */
export function makeNetwork(serviceRange) {
  assertOwnNetwork();
  const ip = (command) => execFileSync(findProgram('ip'), command.split(' '));
  ip('tuntap add node mode tap');
  ip(`address add ${HOST_IP}/${PREFIX} dev node`);
  ip('link set node up');
  for (const range of [POD_RANGE, serviceRange]) ip(`route add ${range} via ${NODE_IP}`);
  return () => ip('link delete node');
}

/** Boots it. Its console is the program's stdout, and what it writes to its disk is thrown away. */
export function startGuest({ kubeconfig, ca, registry }) {
  const files = {
    'init.sh': readFileSync(new URL('init.sh', import.meta.url)),
    env: Object.entries({ HOST_IP, NODE_IP, PREFIX, POD_RANGE })
      .map((pair) => pair.join('='))
      .join('\n'),
    'containerd.toml': CONTAINERD,
    'cni/pods.conflist': CNI,
    'kubelet.json': KUBELET,
    'ca.crt': ca,
    kubeconfig,
  };
  for (const host of registry.hosts)
    files[`registries/${host}/hosts.toml`] = `server = "${registry.url}"\n[host."${registry.url}"]\n`;
  const folder = scratch();
  for (const [name, content] of Object.entries(files)) write(folder, name, content);
  const archive = join(scratch(), 'node.tar');
  execFileSync('tar', ['-cf', archive, '-C', folder, '.']);

  const options = [
    // Emulation works everywhere. Inside another virtual machine, KVM may open and then hang.
    ['-accel', 'tcg'],
    // With two CPUs, QEMU 7.2 was seen to lock the guest up.
    ['-smp', '1', '-m', '6G'],
    ['-nodefaults', '-no-reboot', '-display', 'none', '-serial', 'stdio'],
    ['-kernel', cachePath('guest/vmlinuz'), '-initrd', cachePath('guest/initrd.img')],
    ['-append', `root=/dev/vda rw console=ttyS0 quiet panic=-1 net.ifnames=0 ${FOR_SPEED}`],
    ['-drive', `file=${cachePath('guest/disk.raw')},format=raw,if=virtio,snapshot=on`],
    ['-drive', `file=${archive},format=raw,if=virtio`],
    ['-nic', 'tap,ifname=node,script=no,downscript=no,model=virtio-net-pci'],
  ];
  return start(findProgram('qemu-system-x86_64'), options.flat());
}
