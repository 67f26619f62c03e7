// `npm start`: a gateway and a small app on loopback, with no cluster.
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const cli = here('../../dist/cli.js');
const folder = mkdtempSync(join(tmpdir(), 'sluice-demo-'));
const children = [];

function write(name, content) {
  writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content, null, 2));
  return join(folder, name);
}

async function freePort(preferred = 0) {
  const server = createServer().listen(preferred, '127.0.0.1');
  try {
    await once(server, 'listening');
    return server.address().port;
  } catch {
    return freePort();
  } finally {
    server.close();
  }
}

function run(args, env) {
  const child = spawn(process.execPath, args, {
    stdio: ['ignore', 'inherit', 'inherit'],
    env: { ...process.env, ...env },
  });
  children.push({ child, exited: once(child, 'exit') });
  child.on('exit', (code) => stop(code ?? 0));
}

async function stop(code) {
  for (const { child } of children) child.kill('SIGINT');
  await Promise.all(children.map(({ exited }) => exited));
  rmSync(folder, { recursive: true, force: true });
  process.exit(code);
}

async function waitFor(port) {
  while (!(await fetch(`http://127.0.0.1:${port}/readyz`).catch(() => {}))) await sleep(50);
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => stop(0));

const [token, controlToken] = [randomBytes(16).toString('hex'), randomBytes(16).toString('hex')];
const ports = { http: await freePort(), control: await freePort(), exec: await freePort() };
const [port, adminPort] = [await freePort(8080), await freePort(9090)];
const metadata = {
  name: 'demo',
  namespace: 'default-default',
  labels: { 'kubernetes.io/service-name': 'demo' },
};

cpSync(here('manifests'), join(folder, 'manifests'), { recursive: true });
write('manifests/secret.json', {
  apiVersion: 'v1',
  kind: 'Secret',
  metadata,
  stringData: { token: controlToken },
});
write('manifests/endpoints.json', {
  apiVersion: 'discovery.k8s.io/v1',
  kind: 'EndpointSlice',
  metadata,
  ports: Object.entries(ports).map(([name, port]) => ({ name, port })),
  endpoints: [{ addresses: ['127.0.0.1'] }],
});
const user = {
  name: 'demo',
  tokenFile: write('user.token', token),
  rules: [{ resources: ['*'], verbs: ['get', 'create'] }],
};
const config = write('gateway.json', {
  listen: { port },
  admin: { port: adminPort },
  files: { directory: 'manifests', users: [user] },
});

const workdir = join(folder, 'workspace');
mkdirSync(workdir);
mkdirSync(join(folder, 'bin'));
symlinkSync(cli, join(folder, 'bin/sluice'));
const agent = [
  '--workdir',
  workdir,
  '--token-file',
  write('control.token', controlToken),
  '--port',
  ports.control,
  '--exec-port',
  ports.exec,
];
run([cli, 'agent', ...agent, '--', process.execPath, here('app.js')], { PORT: ports.http });
run([cli, 'serve', '--config', config]);
await Promise.all([waitFor(ports.http), waitFor(port)]);

console.log(`
Sluice is serving the manifests in ${join(folder, 'manifests')}. In another terminal:

  export SLUICE_SERVER=http://127.0.0.1:${port} SLUICE_TOKEN=${token}
  export PATH="${join(folder, 'bin')}:$PATH"

  sluice describe demo
  sluice call demo proxy/                  # fetch a page
  sluice call demo proxy/ -X DELETE        # see a refusal
  sluice call demo sync -d '{"files": [{"path": "hello.txt", "content": "hi"}]}'
  sluice exec demo -- cat hello.txt
  sluice logs demo -f
  sluice port-forward demo 3000            # then open http://127.0.0.1:3000

  # Or with any HTTP client
  curl -i -H "Authorization: Bearer $SLUICE_TOKEN" $SLUICE_SERVER/dataplane/clusters/default/instances/demo/proxy/

Ctrl-C stops everything.
`);
