// Images for the real node: `{ config, layers }`, with an OCI image's config, and the `path` and `digest` of each tar file.
import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { busyboxImage as busyboxFolders } from '../kubelet/images.js';
import { scratch } from '../processes.js';
import { cachePath, sha256 } from './cache.js';

/** The image that build-image.js has made from the Dockerfile. */
export function sluiceImage() {
  const pathOf = ({ digest }) => cachePath('image', digest.replace('sha256:', ''));
  const { config, layers } = JSON.parse(readFileSync(cachePath('image/manifest.json')));
  return {
    config: JSON.parse(readFileSync(pathOf(config))).config,
    layers: layers.map((layer) => ({ path: pathOf(layer), digest: layer.digest })),
  };
}

/** A static BusyBox in /bin, and a /tmp. `config` adds to the OCI config, as `{ StopSignal: 'SIGQUIT' }` does. */
export function busyboxImage(config) {
  const root = scratch();
  execFileSync('cp', ['-a', busyboxFolders().folders['/bin'], join(root, 'bin')]);
  mkdirSync(join(root, 'tmp'));
  chmodSync(join(root, 'tmp'), 0o1777);
  const path = join(scratch(), 'layer.tar');
  execFileSync('tar', ['-cf', path, '--sort=name', '--mtime=@0', '-C', root, 'bin', 'tmp']);
  return {
    config: { Cmd: ['sh'], Env: ['PATH=/bin'], ...config },
    layers: [{ path, digest: `sha256:${sha256(readFileSync(path))}` }],
  };
}

/** What holds a Pod's namespaces open. */
export const SANDBOX_IMAGE = 'sandbox';
export const sandboxImage = () => busyboxImage({ Cmd: ['sleep', 'inf'] });

/** The document whose digest is an image's id. */
export const configOf = ({ config, layers }) => ({
  architecture: 'amd64',
  os: 'linux',
  config,
  rootfs: { type: 'layers', diff_ids: layers.map(({ digest }) => digest) },
});
