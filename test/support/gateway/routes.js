import { once } from 'node:events';
import { request } from 'node:http';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { kubeconfigOf } from '../cluster/kubeconfig.js';
import { certificate } from '../net/certificates.js';
import { freePort, runSluice, scratch, write } from '../processes.js';

const isTokenRequest = ({ method, url }) => method === 'POST' && url.endsWith('/tokenrequests');

/** TLS before a gateway, until the test ends. It keeps each request. `intercept` gives true for one that it has answered. */
async function startFront(gateway, name, edit) {
  const ca = certificate(`CA of ${name}`);
  const [port, sockets] = [await freePort(), new Set()];
  const front = { ca, url: `https://127.0.0.1:${port}`, port, requests: [], intercept: () => false };
  const note = ({ method, url, headers, socket }) =>
    front.requests.push({ method, url, headers, certificate: socket.getPeerX509Certificate()?.subject });
  const tls = {
    ...certificate(name, { issuer: ca, names: [name] }),
    requestCert: true,
    rejectUnauthorized: false,
  };
  const server = createServer(tls, (incoming, outgoing) => {
    note(incoming);
    if (front.intercept(incoming, outgoing)) return;
    const { method, url, headers } = incoming;
    const onward = request(gateway.url + url, { method, headers, agent: false }, async (answer) => {
      if (await edit?.(incoming, answer, outgoing)) return;
      delete answer.headers.connection;
      pipeline(answer, outgoing.writeHead(answer.statusCode, answer.headers), () => {});
    });
    pipeline(incoming, onward, () => {});
  });
  server.on('upgrade', (incoming, socket) => {
    note(incoming);
    const lines = Object.entries(incoming.headers).map(([key, value]) => `${key}: ${value}\r\n`);
    const onward = connect(gateway.port, '127.0.0.1');
    onward.write(`GET ${incoming.url} HTTP/1.1\r\n${lines.join('')}\r\n`);
    pipeline(socket, onward, socket, () => {});
  });
  server.on('connection', (socket) => sockets.add(socket));
  front.open = () => once(server.listen(port, '127.0.0.1'), 'listening');
  front.close = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(front.close);
  await front.open();
  return front;
}

/**
 * Two ways to a world's gateway, for one test: `api` stands in for the API server, and `direct` for the `publicUrl`.
 * `address` is what `api` adds to each token's status. test/cluster/direct-route.test.js has the real ones.
 */
export async function startRoutes(world, { gateway = world.gateway, cluster, user } = {}) {
  const direct = await startFront(gateway, 'sluice.test');
  const api = await startFront(gateway, '127.0.0.1', async (incoming, answer, outgoing) => {
    outgoing.setHeader('Audit-Id', 'id');
    if (!isTokenRequest(incoming) || answer.statusCode !== 201) return false;
    const { status } = await json(answer);
    world.tokens[status.id] = status.token;
    routes.made.push(status);
    return outgoing.writeHead(201).end(JSON.stringify({ status: { ...status, ...routes.address } }));
  });
  const folder = scratch();
  const config = kubeconfigOf(
    { server: api.url, 'certificate-authority-data': btoa(api.ca.cert), ...cluster },
    { token: world.tokens.owner, ...user },
  );
  const kubeconfig = write(folder, 'config', config);
  const routes = {
    api,
    direct,
    folder,
    config,
    kubeconfig,
    /** The status of each token that was made. */
    made: [],
    address: {
      server: direct.url,
      certificateAuthorityData: btoa(direct.ca.cert),
      tlsServerName: 'sluice.test',
    },
    env: { HOME: folder, KUBECONFIG: kubeconfig },
    sluice: (args, env) => runSluice(args, { cwd: folder, env: { ...routes.env, ...env } }),
    tokenRequests: () => api.requests.filter(isTokenRequest),
    /** What else the API server has carried. */
    relayed: () => api.requests.filter((each) => !isTokenRequest(each)),
    refuseTokens(code) {
      api.intercept = (incoming, outgoing) =>
        isTokenRequest(incoming) &&
        outgoing.writeHead(code).end(JSON.stringify({ kind: 'Status', message: 'no' }));
    },
  };
  return routes;
}
