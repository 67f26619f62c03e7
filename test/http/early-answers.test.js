import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startAgent } from '../support/agent/agent.js';
import { useClockedWorld } from '../support/gateway/use-world.js';
import { head, openRaw, sendForEver, sendThenRead } from '../support/net/http.js';
import { until } from '../support/processes.js';

const world = useClockedWorld();
let app;
let agent;
beforeAll(async () => {
  agent = await startAgent(['true']);
  app = await world.add();
  app.workload.handle = (_request, response) => response.writeHead(507).end('no room');
});
afterAll(() => agent.stop('SIGTERM'));

const atGateway = (rest, token = world.tokens.owner) => ({
  port: world.gateway.port,
  path: app.at(rest),
  token,
});
const atAgent = (headers) => ({ port: agent.port, path: '/sync', headers });

const CONNECTIONS = [
  ['kept alive', {}, '1.1'],
  ['to be closed', { Connection: 'close' }, '1.1'],
  ['of HTTP/1.0', {}, '1.0'],
];

describe.each(CONNECTIONS)('on a connection %s', (_name, connection, version) => {
  const headFor =
    ({ path, token, headers }) =>
    (length) =>
      head('POST', path, token, { ...connection, ...headers, ...length }, version);

  test.each([
    ['a denial', 401, () => atGateway('/api', 'unknown')],
    ['an oversized exec', 413, () => atGateway('/components/main/exec')],
    ['an oversized head', 431, () => ({ ...atGateway('/api'), headers: { 'X-Big': 'x'.repeat(66_000) } })],
    [
      'an upgrade with a body',
      400,
      () => ({ ...atGateway('/proxy'), headers: { Connection: 'Upgrade', Upgrade: 'x' } }),
    ],
    ['the workload’s early answer', 507, () => atGateway('/api')],
    ['the agent’s denial', 401, () => atAgent()],
    ['an oversized sync', 413, () => atAgent(agent.headers)],
  ])('%s reaches a caller who is still sending', async (_name, code, locate) => {
    const target = locate();
    expect(await sendThenRead(await openRaw(target.port), headFor(target))).toMatch(`HTTP/1.1 ${code}`);
  });

  test('a refused caller may go on sending for 5 to 6 s', async () => {
    const target = atGateway('/api', 'unknown');
    const socket = await openRaw(target.port, { allowHalfOpen: true });
    socket.write(headFor(target)({ 'Content-Length': 1e12 }));
    await until(() => socket.received);
    const sender = setInterval(() => socket.write('more'), 1);
    await world.after(5000, socket.ended, 1000).finally(() => clearInterval(sender));
    expect(socket.received).toMatch('HTTP/1.1 401');
  });
});

test.concurrent.each(CONNECTIONS)(
  'on a connection %s, a caller whom the agent has refused cannot go on sending for ever',
  async (_name, connection, version) => {
    const headOf = (length) => head('POST', '/sync', undefined, { ...connection, ...length }, version);
    expect(await sendForEver(agent.port, headOf)).toMatch('HTTP/1.1 401');
  },
);

test('nothing that follows the last answer of a connection is served', async () => {
  const { port, path, token } = atGateway('/api');
  const before = app.workload.requests.length;
  const socket = await openRaw(port, { allowHalfOpen: true });
  // The caller asks to keep it, but Node closes after refusing a body that it never invited.
  socket.write(head('POST', path, undefined, { Expect: '100-continue', 'Content-Length': 2 }));
  await until(() => socket.readableEnded);
  socket.write(`ab${head('GET', path, token)}`);
  await world.send(`${path}/later`);
  socket.destroy();
  expect(app.workload.requests.slice(before).map(({ url }) => url)).toEqual(['/v1/later']);
});
