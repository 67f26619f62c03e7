import { spawn } from 'node:child_process';
import { randomBytes, randomInt } from 'node:crypto';
import { once } from 'node:events';
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer, type Server } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Client } from '../client/client.js';
import { finishConfig } from '../gateway/config.js';
import { type Gateway, runGateway } from '../gateway/gateway.js';
import { acceptsConnections } from '../http/client/try-connect.js';
import { createLog } from '../support/log.js';
import { serveKubectl } from './demo-tls.js';

const inPackage = (path: string): string => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const CLI = inPackage('dist/cli.js');
const START_TIMEOUT_MS = 60_000;
/** Below the range that the kernel hands out, where any new socket could take a port before its server starts. */
const PORT_RANGE = [10_000, 20_000] as const;
const MAX_PORT_TRIES = 20;

type Ports = Record<'http' | 'control' | 'exec', number>;

/** A gateway and a small app on loopback, with no cluster. */
export async function demo(): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), 'sluice-demo-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  const ports = await freePorts();
  const token = writeFiles(folder, ports);

  const flags = ['--workdir', 'workspace', '--token-file', 'control.token'];
  flags.push('--port', `${ports.control}`, '--exec-port', `${ports.exec}`);
  const app = [process.execPath, inPackage('config/demo/app.js')];
  const agent = spawn(process.execPath, [CLI, 'agent', ...flags, '--', ...app], {
    cwd: folder,
    env: { ...process.env, PORT: `${ports.http}` },
    // The app's output would scroll the instructions away.
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  // The demo lasts as long as its agent, which stops the app before it exits.
  agent.on('exit', (code) => process.exit(agent.killed ? 0 : (code ?? 0)));
  for (const event of ['SIGINT', 'SIGTERM', 'SIGHUP', 'exit']) process.on(event, () => agent.kill('SIGTERM'));

  const { url } = await startGateway(folder);
  await serveKubectl(url, token, join(folder, 'kubeconfig'));
  await Promise.all(Object.values(ports).map(untilListening));
  const link = await new Client({ server: url, token }).previewLink({ name: 'demo' });
  console.log(instructions(folder, url, token, link.url));
}

async function freePorts(): Promise<Ports> {
  const servers = await Promise.all([holdFreePort(), holdFreePort(), holdFreePort()]);
  const [http = 0, control = 0, exec = 0] = servers.map((server) => (server.address() as AddressInfo).port);
  for (const server of servers) server.close();
  return { http, control, exec };
}

async function holdFreePort(): Promise<Server> {
  for (let tries = 1; ; tries++) {
    const server = createServer().listen(randomInt(...PORT_RANGE), '127.0.0.1');
    try {
      await once(server, 'listening');
      return server;
    } catch (error) {
      if (tries === MAX_PORT_TRIES) throw error;
    }
  }
}

/** Fills the demo's folder, and gives the user's token. */
function writeFiles(folder: string, ports: Ports): string {
  const write = (name: string, text: string): void => writeFileSync(join(folder, name), text);
  const [token, controlToken] = [randomBytes(16).toString('hex'), randomBytes(16).toString('hex')];
  const labels = { 'kubernetes.io/service-name': 'demo' };
  const metadata = { name: 'demo', namespace: 'default-default', labels };
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata, stringData: { token: controlToken } };
  const slice = {
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata,
    ports: Object.entries(ports).map(([name, port]) => ({ name, port })),
    endpoints: [{ addresses: ['127.0.0.1'] }],
  };
  cpSync(inPackage('config/demo/manifests'), join(folder, 'manifests'), { recursive: true });
  write('manifests/secret.json', JSON.stringify(secret, null, 2));
  write('manifests/endpoints.json', JSON.stringify(slice, null, 2));
  write('user.token', token);
  write('control.token', controlToken);
  for (const name of ['preview.key', 'token.key']) write(name, randomBytes(32).toString('hex'));
  for (const name of ['workspace', 'bin']) mkdirSync(join(folder, name));
  symlinkSync(CLI, join(folder, 'bin/sluice'));
  return token;
}

/** Takes the usual ports where it can. Asking first whether they are free would race with another demo. */
function startGateway(folder: string): Promise<Gateway> {
  const log = createLog();
  const rules = [{ resources: ['*'], verbs: ['get', 'list', 'watch', 'create'] }];
  const files = { directory: 'manifests', users: [{ name: 'demo', tokenFile: 'user.token', rules }] };
  const startOn = async (wanted: number, adminPort: number): Promise<Gateway> => {
    // The previews' URL holds the port, so it must be known before the gateway listens.
    const port = wanted || (await freePorts()).http;
    const previews = { url: `http://*.localhost:${port}`, keyFiles: ['preview.key'], maxShareSeconds: 3600 };
    const direct = { tokens: { keyFiles: ['token.key'] }, publicUrl: `http://127.0.0.1:${port}` };
    return runGateway(
      finishConfig({ listen: { port }, admin: { port: adminPort }, files, previews, ...direct }, folder),
      log,
    );
  };
  return startOn(8080, 9090)
    .catch(() => startOn(8080, 0))
    .catch(() => startOn(0, 9090))
    .catch(() => startOn(0, 0));
}

/** Sends no request, which would be the first line of a log. */
async function untilListening(port: number): Promise<void> {
  const deadline = Date.now() + START_TIMEOUT_MS;
  const origin = { key: 'demo', host: '127.0.0.1', port, authority: `127.0.0.1:${port}`, tls: undefined };
  while (!(await acceptsConnections(origin))) {
    if (Date.now() > deadline) throw new Error(`the demo's workload did not start listening on port ${port}`);
    await sleep(50);
  }
}

function instructions(folder: string, url: string, token: string, link: string): string {
  return `
Sluice is serving the manifests in ${join(folder, 'manifests')}.

Open the demo app within 60 s: ${link}

In another terminal:

  export SLUICE_SERVER=${url} SLUICE_TOKEN=${token}
  export PATH="${join(folder, 'bin')}:$PATH"

  sluice list
  sluice describe demo
  sluice open demo                         # open the app with a new link
  sluice call demo proxy/                  # fetch a page
  sluice call demo proxy/ -X DELETE        # see a refusal
  sluice call demo sync -d '{"files": [{"path": "hello.txt", "content": "hi"}]}'
  sluice exec demo -- cat hello.txt
  sluice cp demo:hello.txt .
  sluice exec demo --detach -- sleep 600   # leave a command running
  sluice ps demo
  sluice logs demo -f
  sluice port-forward demo 3000            # then open http://127.0.0.1:3000

  # Or with kubectl, as it is
  kubectl --kubeconfig "${join(folder, 'kubeconfig')}" get pods
  kubectl --kubeconfig "${join(folder, 'kubeconfig')}" logs demo

  # Or with any HTTP client
  curl -i -H "Authorization: Bearer $SLUICE_TOKEN" $SLUICE_SERVER/dataplane/clusters/default/instances/demo/proxy/

Ctrl-C stops everything.
`;
}
