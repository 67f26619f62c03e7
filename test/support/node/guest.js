// A virtual machine with a kubelet, containerd and kube-proxy. Its one link is a tap device in the tests' network.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { assertOwnNetwork } from '../kubelet/sandbox.js';
import { findProgram } from '../processes.js';
import { cachePath } from './cache.js';
import { SANDBOX_IMAGE } from './images.js';
import { boot } from './qemu.js';

// From the ranges that are reserved for documentation.
export const HOST_IP = '192.0.2.129';
const NODE_IP = '192.0.2.130';
const PREFIX = 30;
const POD_RANGE = '203.0.113.0/24';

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

/** What the guest writes to its disk is thrown away. */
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
  const disk = `file=${cachePath('preloaded/disk.qcow2')},snapshot=on`;
  return boot(disk, files, '-nic', 'tap,ifname=node,script=no,downscript=no,model=virtio-net-pci');
}
