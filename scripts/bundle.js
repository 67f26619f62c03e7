// Bundles the command, after tsc. Node takes over twice as long to start it from its hundreds of files.
// The package's API stays as tsc wrote it.
import { chmodSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'rolldown';

const DIST = fileURLToPath(new URL('../dist', import.meta.url));
const PACKAGE_FOLDER = /^.*node_modules[/\\](@[^/\\]+[/\\])?[^/\\]+/;
const read = (...path) => readFileSync(join(...path), 'utf8');

const { output } = await build({
  input: join(DIST, 'cli.js'),
  platform: 'node',
  // Native addons. All but the first are only ever tried, by ws and ssh2, which work without them.
  external: ['@lydell/node-pty', 'bufferutil', 'utf-8-validate', 'cpu-features', /sshcrypto\.node$/],
  // client-node's index imports all that it can do. Without this, its unused libraries would be bundled and run.
  treeshake: {
    moduleSideEffects: [
      {
        test: /@kubernetes[/\\]client-node[/\\]dist|node_modules[/\\](node-fetch|form-data)[/\\]/,
        sideEffects: false,
      },
    ],
  },
  checks: { ineffectiveDynamicImport: false },
  output: { dir: DIST, chunkFileNames: 'bundle/[name].js', comments: false, postFooter: footerOf },
});
// Running the command from a checkout needs this.
chmodSync(join(DIST, 'cli.js'), 0o755);

const packages = packagesOf(output.flatMap((chunk) => chunk.moduleIds));
writeFileSync(join(DIST, 'bundle/LICENSES.txt'), packages.map(noticeOf).join('\n\n'));

function packagesOf(modules) {
  const folders = new Set(modules.map((path) => PACKAGE_FOLDER.exec(path)?.[0]).filter(Boolean));
  return [...folders].sort().map((folder) => ({ ...JSON.parse(read(folder, 'package.json')), folder }));
}

function footerOf({ moduleIds }) {
  return packagesOf(moduleIds)
    .map(({ name }) => `// Bundled: ${name}`)
    .join('\n');
}

function noticeOf({ folder, name, version, license }) {
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [`== ${name} ${version} (${license})`, ...files.map((file) => read(folder, file))].join('\n\n');
}
