// Puts the images that seldom change on a copy of the guest's disk, since an emulated CPU is slow to unpack them.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram } from '../processes.js';
import { cached, cachePath } from './cache.js';
import { busyboxImage, configOf, SANDBOX_IMAGE, sandboxImage, sluiceImage } from './images.js';
import { boot, pack } from './qemu.js';

const DONE = 'The images are on the disk';
const INIT = `export PATH=/usr/sbin:/usr/bin
modprobe overlay
containerd --log-level warn &
ctr --namespace k8s.io --connect-timeout 5m images import - </dev/vdc
kill $!
wait
sync
echo ${DONE}
`;

/** In the format of `docker save`. */
function archiveOf(images) {
  const files = {};
  const manifest = Object.entries(images).map(([name, image]) => {
    files[`${name}.json`] = configOf(image);
    const Layers = image.layers.map(({ digest }) => digest.replace(':', '-'));
    for (const [index, { path }] of image.layers.entries()) files[Layers[index]] = readFileSync(path);
    return { Config: `${name}.json`, RepoTags: [`${name}:latest`], Layers };
  });
  return pack({ ...files, 'manifest.json': manifest });
}

export function preloadImages(diskKey) {
  const images = {
    [SANDBOX_IMAGE]: sandboxImage(),
    busybox: busyboxImage(),
    // Debian and Node. The node pulls the rest of Sluice's image.
    base: { config: {}, layers: sluiceImage().layers.slice(0, 2) },
  };
  return cached('preloaded', [diskKey, INIT, Object.values(images).map(configOf)], async (folder) => {
    const disk = join(folder, 'disk.qcow2');
    const backing = ['-F', 'raw', '-b', cachePath('guest/disk.raw')];
    execFileSync(findProgram('qemu-img'), ['create', '-f', 'qcow2', ...backing, disk]);
    const archive = ['-drive', `file=${archiveOf(images)},format=raw,if=virtio`];
    const guest = boot(`file=${disk}`, { 'init.sh': INIT }, ...archive);
    // The guest stops when its init ends.
    await guest.waitFor(new RegExp(DONE), 1_200_000);
    await guest.exited;
  });
}
