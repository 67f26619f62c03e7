// Makes all that `npm run test:node` needs from the network, before the tests leave it.
import { existsSync } from 'node:fs';
import { findProgram } from '../processes.js';
import { buildImage } from './build-image.js';
import { VIEWERS, viewerPath } from './cache.js';
import { makeDisk } from './disk.js';
import { preloadImages } from './preload.js';

const lacking = (...names) => names.filter((name) => !findProgram(name));

const NEEDS = [
  [
    lacking(
      'qemu-system-x86_64',
      'qemu-img',
      'buildah',
      'mmdebstrap',
      'mke2fs',
      'tmux',
      'unshare',
      'busybox',
    ),
    'apt-get install qemu-system-x86 qemu-utils buildah mmdebstrap e2fsprogs tmux util-linux busybox-static',
  ],
  [
    lacking('kubelet', 'kube-proxy', 'kube-scheduler'),
    `micromamba create -y -p ~/kube -c conda-forge kubernetes-server=1.34 kubernetes-client=1.34 etcd kubernetes-helm
  export KUBEBUILDER_ASSETS=~/kube/bin`,
  ],
  [
    ['stern', 'k9s'].filter((name) => !existsSync(viewerPath(name))),
    `micromamba create -y -p ${VIEWERS} -c conda-forge stern k9s`,
  ],
];

const problems = NEEDS.filter(([missing]) => missing.length > 0).map(
  ([missing, commands]) => `This needs ${missing.join(', ')}:\n\n  ${commands}\n`,
);
if (process.platform !== 'linux' || process.arch !== 'x64' || process.getuid() !== 0)
  problems.push('This needs root, on Debian for x86-64.');
if (problems.length > 0) {
  console.error(problems.join('\n'));
  process.exit(1);
}

const [diskKey] = await Promise.all([makeDisk(), buildImage()]);
await preloadImages(diskKey);
