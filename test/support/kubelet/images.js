// Images for the kubelet stand-in: `{ folders, entrypoint, cmd, env, workdir, uid, gid }`.
// `folders` maps each path in the container to a folder of this machine, which is mounted read-only.
import { execFileSync } from 'node:child_process';
import { chmodSync, copyFileSync, existsSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { findProgram, ROOT, scratch } from '../processes.js';

const read = (name) => readFileSync(join(ROOT, name), 'utf8');

function copy(source, target) {
  mkdirSync(dirname(target), { recursive: true });
  execFileSync('cp', ['-RL', source, target]);
}

/**
 * Sluice's image, by following the last stage of the Dockerfile. The checkout stands in for the build stage, and
 * this machine's /usr and Node for the base images.
 */
export function sluiceImage() {
  const root = scratch();
  mkdirSync(join(root, 'usr/local/bin'), { recursive: true });
  const base = ['/usr', '/bin', '/lib', '/lib64'].filter(existsSync).map((path) => [path, path]);
  const own = ['/sluice', '/usr/local/bin'].map((path) => [path, root + path]);
  const image = { folders: Object.fromEntries([...base, ...own]), env: {} };

  const instructions = {
    COPY(text) {
      const [source, target] = text.replace('--from=build ', '').split(' ');
      if (source === '/runtime') execFileSync('sh', [join(ROOT, 'scripts/copy-runtime.sh'), root + target]);
      else copy(join(ROOT, source.replace(/^\/app\//, '')), root + target);
    },
    RUN(text) {
      for (const command of text.split(' && ')) {
        const [program, flag, ...paths] = command.split(' ');
        if (program !== 'ln') throw new Error(`the stand-in for the image cannot run: ${command}`);
        execFileSync('ln', [flag, ...paths.slice(0, -1), root + paths.at(-1)]);
      }
    },
    ENV: (text) => Object.assign(image.env, Object.fromEntries([text.split('=')])),
    USER: (text) => ([image.uid, image.gid] = text.split(':').map(Number)),
    ENTRYPOINT: (text) => (image.entrypoint = JSON.parse(text)),
    CMD: (text) => (image.cmd = JSON.parse(text)),
  };
  const lastStage = read('Dockerfile')
    .split(/^FROM .*$/m)
    .at(-1);
  for (const [, name, text] of lastStage.matchAll(/^([A-Z]+) (.*)$/gm)) instructions[name](text);
  return image;
}

/** A static BusyBox and nothing else: no Node, and no C library. */
export function busyboxImage(settings) {
  const bin = scratch();
  chmodSync(bin, 0o755);
  copyFileSync(findProgram('busybox'), join(bin, 'busybox'));
  const applets = execFileSync(findProgram('busybox'), ['--list'], { encoding: 'utf8' }).trim().split('\n');
  for (const name of applets.filter((name) => name !== 'busybox')) symlinkSync('busybox', join(bin, name));
  return { folders: { '/bin': bin }, cmd: ['sh'], ...settings };
}
