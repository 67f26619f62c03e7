import { cpSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pino } from 'pino';
import { parseAllDocuments } from 'yaml';
import { startAgent } from '../support/agent/agent.js';
import { startWorkload } from '../support/gateway/workload.js';
import { certificate } from '../support/net/certificates.js';
import { open, send } from '../support/net/http.js';
import { scratch, until, write } from '../support/processes.js';
import { fixturePath, RELEASES } from './releases.js';

/** The built package, found by its name as a user's program finds it. */
export const sluice = createRequire(import.meta.url)('sluice-gateway');

// Only the first start prints, so that a restart does not change what the log ends with.
const COMMAND = [
  'sh',
  '-c',
  'mkdir printed 2>&- && seq -f "line %g" 100; [ -z "$SAY" ] || echo "$SAY"; exec sleep 120',
];

export const tokenOf = (user) => `token-of-${user}`;
const asUser = ({ user = 'owner', ...options }) => ({ token: user && tokenOf(user), ...options });

/** Sends a request as the fixtures write it. */
export const ask = (url, { path, ...request }) => send(url, path, asUser(request));
export const askForHead = (url, { path, ...request }) => open(url, path, asUser(request));

export function manifestsIn(folder) {
  return readdirSync(folder, { recursive: true })
    .filter((file) => file.endsWith('.yaml'))
    .flatMap((file) => parseAllDocuments(readFileSync(join(folder, file), 'utf8')))
    .map((document) => document.toJS())
    .flatMap((object) => object?.items ?? object ?? []);
}

/** A kubeconfig with a context for each user. The first is the current one. */
export function kubeconfig(server, ...users) {
  return {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': users[0],
    clusters: [{ name: 'only', cluster: { server, 'certificate-authority': 'ca.crt' } }],
    users: users.map((name) => ({ name, user: { token: tokenOf(name) } })),
    contexts: users.map((name) => ({ name, context: { cluster: 'only', user: name } })),
  };
}

/** A release's folder laid over the earlier ones, with what a user would add: tokens, a certificate, and running workloads. */
export async function install(release) {
  const folder = scratch();
  for (const each of RELEASES.slice(0, RELEASES.indexOf(release) + 1))
    cpSync(fixturePath(each), folder, { recursive: true });
  const [workload, agent] = await Promise.all([startFaultyWorkload(), startAgentWithLog()]);
  const ca = certificate('ca');
  const tls = certificate('gateway', { issuer: ca, names: ['127.0.0.1', '127.0.0.2'] });
  const pems = { 'ca.crt': ca.cert, 'tls.crt': tls.cert, 'tls.key': tls.key };
  for (const [name, pem] of Object.entries(pems)) write(folder, `config/${name}`, pem);
  for (const user of ['owner', 'colleague', 'assistant', 'reader'])
    write(folder, `config/${user}.token`, tokenOf(user));
  const gateways = [];

  const installation = {
    folder,
    workload,
    agent,
    ca,
    tls,

    /** Leads the ports named `control` and `exec` to the agent, and the others to the workload. */
    addEndpoints(directory, ports = { control: agent.port, exec: agent.execPort }) {
      const services = manifestsIn(join(folder, directory)).filter(({ kind }) => kind === 'Service');
      const slices = services.map(({ metadata: { name, namespace }, spec }) => ({
        apiVersion: 'discovery.k8s.io/v1',
        kind: 'EndpointSlice',
        metadata: { name, namespace, labels: { 'kubernetes.io/service-name': name } },
        ports: spec.ports.map(({ name }) => ({ name, port: ports[name] ?? workload.port })),
        endpoints: [{ addresses: ['127.0.0.1'] }],
      }));
      write(folder, `${directory}/endpoints.json`, { kind: 'List', items: slices });
    },

    /** Runs a gateway in this process, which is quick enough for each test to have its own. */
    async serve(file) {
      const lines = [];
      const log = pino({}, { write: (line) => lines.push(JSON.parse(line)) });
      const gateway = await sluice.startGateway(join(folder, file), { log });
      gateways.push(gateway);
      return {
        url: gateway.url,
        adminUrl: gateway.adminUrl,
        lines,
        drain: () => gateway.drain(),
        ask: (request) => ask(gateway.url, { ca: ca.cert, ...request }),
        askForHead: (request) => askForHead(gateway.url, { ca: ca.cert, ...request }),
      };
    },

    closeGateways: () => Promise.all(gateways.splice(0).map((gateway) => gateway.close())),
    stop: () => Promise.all([installation.closeGateways(), workload.stop(), agent.stop()]),
  };
  installation.addEndpoints('manifests');
  return installation;
}

/** Misbehaves where the path ends in `/hang-up`, `/cut` or `/hold`, and never answers as an agent. */
async function startFaultyWorkload() {
  const workload = await startWorkload();
  const { handle } = workload;
  workload.handle = (request, response) => {
    if (request.url.endsWith('/hang-up')) request.socket.destroy();
    else if (request.url.endsWith('/cut')) response.write('part', () => request.socket.end());
    else if (!/\/(hold|exec)$/.test(request.url)) handle(request, response);
  };
  return workload;
}

async function startAgentWithLog() {
  const agent = await startAgent(COMMAND, { token: 'control-token' });
  mkdirSync(join(agent.workdir, 'sub'));
  await until(async () => (await agent.get('/logs')).text.includes('line 100\n'));
  return agent;
}
