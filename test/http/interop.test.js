// What the gateway writes is read by Node, and by nginx as a proxy on each side of it.
import { once } from 'node:events';
import { Agent, createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { openRaw, send } from '../support/net/http.js';
import { findProgram, freePort, scratch, start, until, write } from '../support/processes.js';
import { Messages } from './parser/messages.js';

const world = useFilesWorld();
const RUNS = 60;
const VALUES = ['a', 'a, b', 'a\tb  c', '\xa0caf\xc3\xa9\xa0', '"a:b"'];

/** `routes` are pairs of a port to listen on and a port to pass to. */
async function startNginx(routes) {
  const folder = scratch();
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (name) => `${name}_temp_path ${folder};`,
  );
  const servers = routes.map(
    ([from, to]) => `upstream to${to} { server 127.0.0.1:${to}; keepalive 1; }
      server { listen 127.0.0.1:${from}; location / { proxy_pass http://to${to}; } }`,
  );
  const config = `daemon off; master_process off; pid ${folder}/pid; events {}
    http {
      access_log off; ${temporary.join(' ')}
      proxy_http_version 1.1; proxy_next_upstream off; proxy_set_header Connection ""; proxy_set_header Host a;
      ${servers.join('\n')}
    }`;
  const nginx = start(findProgram('nginx'), ['-e', 'stderr', '-c', write(folder, 'nginx.conf', config)]);
  for (const [port] of routes) (await until(() => openRaw(port).catch(() => {}))).destroy();
  return nginx;
}

describe.for(['Node', 'nginx'])('%s', (reader) => {
  describe.runIf(reader === 'Node' || findProgram('nginx') || process.env.CI)('reads as meant', () => {
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    const received = [];
    let app;
    let url;
    let nginx;
    let respond;
    const server = createServer(async (request, response) => {
      const body = (await buffer(request)).toString('latin1');
      received.push({ method: request.method, url: request.url, value: request.headers['x-value'], body });
      respond(response);
    });

    beforeAll(async () => {
      app = await world.add();
      await app.workload.stop();
      await once(server.listen(reader === 'Node' ? app.workload.port : 0, '127.0.0.1'), 'listening');
      url = world.gateway.url;
      if (reader === 'Node') return;
      const front = await freePort();
      nginx = await startNginx([
        [front, world.gateway.port],
        [app.workload.port, server.address().port],
      ]);
      url = `http://127.0.0.1:${front}`;
    });
    afterAll(async () => {
      agent.destroy();
      await nginx?.stop('SIGTERM');
      server.close().closeAllConnections();
    });

    test('the requests that go to a workload', async () => {
      const messages = new Messages(3);
      const sent = [];
      respond = (response) => response.end();
      for (let run = 0; run < RUNS; run++) {
        const method = messages.pick(['GET', 'POST', 'PUT', 'DELETE']);
        const [rest, value] = [messages.pick(['/a', '/a%20b?c=%0d%0a', '/?a|{b}']), messages.pick(VALUES)];
        const { text, body } = messages.rest(messages.pick(['none', 'length', 'chunks']));
        const socket = await openRaw(world.gateway.port);
        const fields = `Host: a\r\nAuthorization: Bearer ${world.tokens.owner}\r\nConnection: close\r\nX-Value: ${value}`;
        socket.write(`${method} ${app.at(`/proxy${rest}`)} HTTP/1.1\r\n${fields}\r\n${text}`, 'latin1');
        await socket.ended;
        expect(socket.received).toMatch(/^HTTP\/1.1 200 /);
        sent.push({ method, url: rest, value, body });
      }
      expect(received).toEqual(sent);
    });

    test('the answers that go to a caller, on one connection', async () => {
      const messages = new Messages(4);
      for (let run = 0; run < RUNS; run++) {
        const method = messages.pick(['GET', 'GET', 'POST', 'HEAD']);
        const [status, value] = [messages.pick([200, 200, 204, 304, 404]), messages.pick(VALUES)];
        const body = messages.rest('length').body.repeat(messages.pick([1, 1, 3000]));
        const length = messages.pick([{}, { 'Content-Length': body.length }]);
        const hasBody = method !== 'HEAD' && status !== 204 && status !== 304;
        respond = (response) =>
          response.writeHead(status, { 'X-Value': value, ...length }).end(Buffer.from(body, 'latin1'));
        const answer = await send(url, app.at('/proxy'), { method, agent, token: world.tokens.owner });
        expect([answer.status, answer.headers['x-value'], answer.bytes.toString('latin1')]).toEqual([
          status,
          value,
          hasBody ? body : '',
        ]);
      }
    });
  });
});
