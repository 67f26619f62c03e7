// `npm run test:package`: installs the package outside the checkout, from a tarball and from a git URL, and uses it.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { ROOT, run, scratch, write } from './support/processes.js';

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

const packed = scratch();
const tarball = (await succeed(ROOT, 'npm', 'pack', '--silent', '--pack-destination', packed)).stdout
  .trim()
  .split('\n')
  .at(-1);

for (const source of [join(packed, tarball), `git+file://${ROOT}`]) {
  const folder = scratch();
  write(folder, 'package.json', { type: 'module' });
  write(folder, 'token', 'secret');
  write(folder, 'main.ts', PROGRAM);
  await succeed(folder, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', source);
  const help = async (name) =>
    (await succeed(folder, join(folder, 'node_modules/.bin', name), '--help')).stdout;
  assert.match(await help('sluice'), /^Usage: sluice/);
  assert.match(await help('kubectl-sluice'), /^Usage: kubectl sluice/);

  const flags = [
    '--strict',
    '--module',
    'nodenext',
    '--target',
    'es2022',
    '--types',
    'node',
    '--skipLibCheck',
  ];
  await succeed(folder, join(ROOT, 'node_modules/.bin/tsc'), ...flags, 'main.ts');
  // It must also exit by itself: a closed gateway leaves nothing running.
  assert.equal((await succeed(folder, process.execPath, 'main.js')).stderr, 'host 404\n');
  console.log(`installed and ran from ${source.startsWith('git') ? 'a git URL' : 'a tarball'}`);
}
