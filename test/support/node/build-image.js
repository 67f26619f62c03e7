// Builds the Dockerfile with buildah, which needs no daemon. No image registry is asked: the base images are made
// here under their usual names, from Debian's packages and this machine's Node.
import { execFileSync } from 'node:child_process';
import { realpathSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram, ROOT, write } from '../processes.js';
import { cached, cachePath } from './cache.js';
import { build, installDebian } from './debian.js';

const STORAGE = ['--root', cachePath('buildah/root'), '--runroot', cachePath('buildah/run')];
const ENV = { ...process.env, BUILDAH_ISOLATION: 'chroot', BUILDAH_FORMAT: 'docker' };
const buildah = (...args) =>
  build('buildah', [...STORAGE, '--storage-driver=overlay', ...args], { env: ENV });
/** With a fixed time, the same files make the same layer, which the node then has already. */
const BUILD = ['build', '--pull-never', '--layers', '--timestamp=0'];

const PATH = 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';
const BASES = {
  'debian:bookworm-slim': `FROM scratch\nADD debian.tar /\n${PATH}`,
  'node:24-bookworm-slim': `FROM debian:bookworm-slim
COPY node /usr/local/bin/node
COPY npm /usr/local/lib/node_modules/npm
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm
COPY ca.crt /usr/local/etc/ca.crt
ENV NODE_EXTRA_CA_CERTS=/usr/local/etc/ca.crt`,
};

function makeBases() {
  const registry = execFileSync('npm', ['config', 'get', 'registry'], { encoding: 'utf8' }).trim();
  return cached('buildah', [BASES, process.version, registry], async (folder) => {
    const context = join(folder, 'context');
    const npm = join(realpathSync(findProgram('npm')), '../..');
    write(context, 'Dockerfile', '');
    execFileSync('cp', ['-RL', process.execPath, npm, context]);
    execFileSync('cp', ['-L', '/etc/ssl/certs/ca-certificates.crt', join(context, 'ca.crt')]);
    write(context, 'npm/npmrc', `registry=${registry}\n`);
    await installDebian(join(context, 'debian.tar'), ['libstdc++6']);
    for (const [name, dockerfile] of Object.entries(BASES)) {
      write(context, 'Dockerfile', dockerfile);
      await buildah(...BUILD, '--tag', `docker.io/library/${name}`, context);
    }
    rmSync(context, { recursive: true });
  });
}

/** Leaves Sluice's image in the cache, as an OCI layout. Its layers are not compressed, which spares the guest. */
export async function buildImage() {
  await makeBases();
  console.error("Building Sluice's image");
  // The build stage has a tag of its own, so that pruning keeps its layers for the next build.
  await buildah(...BUILD, '--target=build', '--tag=sluice-build', ROOT);
  await buildah(...BUILD, '--tag=sluice', ROOT);
  await buildah('rmi', '--prune');
  rmSync(cachePath('image'), { recursive: true, force: true });
  await buildah('push', '--format=oci', '--disable-compression', 'sluice', `dir:${cachePath('image')}`);
}
