// `npm run test:package`: installs the package outside the checkout, from a tarball and from a git URL, and uses it.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { runHelm } from './support/cluster/chart.js';
import { startCluster } from './support/cluster/cluster.js';
import { startDemo } from './support/docs/guide.js';
import { findProgram, ROOT, run, scratch, write } from './support/processes.js';

const PROGRAM = `
import { Client, type GatewayConfig, SluiceError, startGateway } from 'sluice-gateway';

const users = [{ name: 'dev', tokenFile: 'token', rules: [{ resources: ['instances'], verbs: ['get'] }] }];
const directory = 'node_modules/sluice-gateway/config/examples/linux-host/manifests';
const config: GatewayConfig = { listen: { port: 0 }, admin: { port: 0 }, files: { directory, users } };
const gateway = await startGateway(config);
const client = new Client({ server: gateway.url, token: 'secret' });
const missing = await client.describe({ name: 'absent' }).catch((error: unknown) => error instanceof SluiceError && error.status);
console.error((await client.describe({ name: 'shop' })).template, missing);
await gateway.close();
`;

async function succeed(cwd, command, ...args) {
  const result = await run(command, args, { cwd, timeout: 180_000 });
  assert.equal(result.code, 0, `${command} ${args.join(' ')}: ${result.stderr}${result.stdout}`);
  return result;
}

const GIT_URL = `git+file://${ROOT}`;
// A dependency that does not support this Node fails the install.
const INSTALL = [
  'install',
  '--engine-strict',
  '--prefer-offline',
  '--no-audit',
  '--no-fund',
  '--loglevel=error',
];

async function pack() {
  const folder = scratch();
  const { stdout } = await succeed(folder, 'npm', 'pack', '--silent', ROOT);
  return join(folder, stdout.trim().split('\n').at(-1));
}

async function checkCommands(bin) {
  const help = async (name) => (await succeed(bin, join(bin, name), '--help')).stdout;
  assert.match(await help('sluice'), /^Usage: sluice/);
  assert.match(await help('kubectl-sluice'), /^Usage: kubectl sluice/);

  const sluice = join(bin, 'sluice');
  const demo = await startDemo(sluice);
  try {
    const flags = ['--server', demo.env.SLUICE_SERVER, '--token', demo.env.SLUICE_TOKEN];
    assert.match((await succeed(bin, sluice, 'call', 'demo', 'proxy/', ...flags)).stdout, /<h1>/);
  } finally {
    await demo.stop();
  }
}

async function checkLibrary(folder) {
  write(folder, 'token', 'secret');
  write(folder, 'main.ts', PROGRAM);
  const flags = '--strict --module nodenext --target es2022 --types node --skipLibCheck'.split(' ');
  await succeed(folder, join(ROOT, 'node_modules/.bin/tsc'), ...flags, 'main.ts');
  // It must also exit by itself: a closed gateway leaves nothing running.
  assert.equal((await succeed(folder, process.execPath, 'main.js')).stderr, 'host 404\n');
}

async function checkChart(cluster, chart) {
  // With no APIService, the API server has no address outside this machine to try.
  const installed = await runHelm(
    cluster,
    'install',
    'sluice',
    chart,
    '--set',
    'config.aggregation=false,rbac.allNamespaces=true',
  );
  assert.equal(installed.code, 0, installed.stderr);
  const crds = ['instances', 'templates'].map((plural) => `crd/${plural}.infrastructure.faros.sh`);
  // kubectl fails on any that is missing.
  await cluster.kubectl(['delete', 'deployment/sluice', ...crds]);
  await runHelm(cluster, 'uninstall', 'sluice');
}

for (const name of ['etcd', 'kube-apiserver', 'kubectl', 'helm'])
  assert.ok(findProgram(name), `This needs ${name} on PATH or in KUBEBUILDER_ASSETS.`);
const install = async (source) => {
  const folder = scratch();
  write(folder, 'package.json', { type: 'module' });
  await succeed(folder, 'npm', ...INSTALL, source);
  return folder;
};
const packing = pack();
const [cluster, tarball, fromTarball, fromGit] = await Promise.all([
  startCluster(),
  packing,
  packing.then(install),
  install(GIT_URL),
]);

for (const [name, folder] of Object.entries({ 'a tarball': fromTarball, 'a git URL': fromGit })) {
  await checkCommands(join(folder, 'node_modules/.bin'));
  await checkLibrary(folder);
  await checkChart(cluster, join(folder, 'node_modules/sluice-gateway/config/chart'));
  console.log(`installed and ran from ${name}`);
}
await cluster.stop();

const globally = (prefix) => [...INSTALL, '--global', '--prefix', prefix];
const refused = await run('npm', [...globally(scratch()), GIT_URL], { cwd: scratch() });
assert.notEqual(refused.code, 0);
assert.match(refused.stderr, /npm pack --silent GIT_URL/);

const prefix = scratch();
await succeed(prefix, 'npm', ...globally(prefix), tarball);
await checkCommands(join(prefix, 'bin'));
console.log('installed and ran globally, from a tarball');
