import { networkInterfaces } from 'node:os';
import { beforeAll, describe, expect, test } from 'vitest';
import { kubeconfigOf } from '../support/cluster/kubeconfig.js';
import { expectCommandError } from '../support/gateway/refusals.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { certificate } from '../support/net/certificates.js';
import { openRaw } from '../support/net/http.js';
import { startTcp } from '../support/net/tcp.js';
import { scratch, startSluice, write } from '../support/processes.js';

const world = useFilesWorld();
let app;
beforeAll(async () => {
  app = await world.add({ backends: [await startTcp(world)] });
});

test('port-forward carries many connections at once, with half-close', async () => {
  const forward = startSluice(['port-forward', app.name, '0'], world.env());
  const [, port] = await forward.waitFor(/127\.0\.0\.1:(\d+)/);
  const sockets = await Promise.all(Array.from({ length: 30 }, () => openRaw(port)));
  for (const [index, socket] of sockets.entries()) socket.end(`hello ${index}`);
  await Promise.all(sockets.map(({ ended }) => ended));
  expect(sockets.map(({ received }) => received)).toEqual(sockets.map((_, index) => `hello ${index}`));
  expect([await forward.stop(), forward.stderr]).toEqual([0, '']);
});

test('a verb that is not for TCP is a one-line error', async () => {
  expectCommandError(await world.sluice('port-forward', app.name, '--verb', 'proxy', '0'), /not a TCP verb/);
});

const hasIPv6 = Object.values(networkInterfaces())
  .flat()
  .some(({ address }) => address === '::1');

test.for([
  ['::1 by default', [], '::1'],
  ['each --address', ['--address', '127.0.0.2,127.0.0.3'], '127.0.0.3'],
])('listens on %s', async ([_name, flags, host], { skip }) => {
  skip(host === '::1' && !hasIPv6);
  const forward = startSluice(['port-forward', app.name, '0', ...flags], world.env());
  const [, port] = await forward.waitFor(/:(\d+)\n/);
  const socket = await openRaw(port, { host });
  await socket.end('hello').ended;
  await forward.stop();
  expect(socket.received).toBe('hello');
});

test('an --address that is empty is a one-line error', async () => {
  expectCommandError(await world.sluice('port-forward', app.name, '--address', '', '0'), /IP address/);
});

describe('a CA that only NODE_EXTRA_CA_CERTS names is trusted', () => {
  const save = (content) => write(scratch(), 'file', content);
  let server;
  let env;
  beforeAll(async () => {
    const issuer = certificate('ca');
    const { cert, key } = certificate('gateway', { issuer, names: ['127.0.0.1'] });
    const tls = { certFile: save(cert), keyFile: save(key) };
    server = (await world.addGateway({ listen: { port: 0, tls } })).url;
    env = { NODE_EXTRA_CA_CERTS: save(issuer.cert) };
  });

  test.each([
    ['--server', () => ['--server', server, '--token', world.tokens.owner]],
    ['a kubeconfig', () => ['--kubeconfig', save(kubeconfigOf({ server }, { token: world.tokens.owner }))]],
  ])('with %s', async (_name, flags) => {
    const forward = startSluice(['port-forward', app.name, '0', ...flags()], { env });
    const [, port] = await forward.waitFor(/Forwarding from .*:(\d+)/);
    const socket = await openRaw(port);
    await socket.end('hello').ended;
    await forward.stop();
    expect(socket.received).toBe('hello');
  });
});
