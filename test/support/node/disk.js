// The guest's kernel, initrd and disk.
import { copyFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram } from '../processes.js';
import { cached, sha256 } from './cache.js';
import { build, installDebian } from './debian.js';

const PACKAGES = [
  'linux-image-cloud-amd64',
  'containerd',
  'runc',
  'containernetworking-plugins',
  'iptables',
  'iproute2',
  'conntrack',
  'kmod',
  'mount',
  'tini',
];
const PROGRAMS = ['kubelet', 'kube-proxy'];

/** All else comes with each boot, as a tar file on the second disk. */
const INIT = `#!/bin/sh -e
mkdir -p /run/node
tar -xf /dev/vdb -C /run/node
exec tini -- sh -e /run/node/init.sh
`;

export function makeDisk() {
  const programs = PROGRAMS.map((name) => sha256(readFileSync(findProgram(name))));
  return cached('guest', [PACKAGES, programs, INIT], async (folder) => {
    const root = join(folder, 'root');
    await installDebian(root, PACKAGES);
    for (const name of PROGRAMS) copyFileSync(findProgram(name), join(root, 'usr/local/bin', name));
    writeFileSync(join(root, 'sbin/init'), INIT, { mode: 0o755 });
    for (const name of ['vmlinuz', 'initrd.img']) copyFileSync(join(root, name), join(folder, name));
    await build('mke2fs', [
      '-q',
      '-t',
      'ext4',
      '-E',
      'lazy_itable_init=0',
      '-d',
      root,
      join(folder, 'disk.raw'),
      '8G',
    ]);
    rmSync(root, { recursive: true });
  });
}
