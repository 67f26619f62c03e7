// What a real API server cannot be made to do. The rest is in test/cluster.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startGateway } from '../support/gateway.js';
import { head, openRaw, send } from '../support/http.js';
import { scratch, write } from '../support/processes.js';
import { expectRefusal } from '../support/source-suite.js';
import { startWorkload } from '../support/workload.js';

let api;
let gateway;
let answer;
let revoked = false;
beforeAll(async () => {
  api = await startWorkload();
  api.handle = (request, response) => {
    if (revoked) response.writeHead(401).end('{}');
    else if (request.url.endsWith('selfsubjectreviews'))
      response.end('{"status": {"userInfo": {"username": "dev"}}}');
    else answer(request, response);
  };
  const kubeconfig = write(scratch(), 'kubeconfig', {
    'current-context': 'c',
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
    clusters: [
      {
        name: 'c',
        cluster: {
          server: `http://127.0.0.1:${api.port}/clusters/provider`,
          'insecure-skip-tls-verify': true,
        },
      },
    ],
  });
  gateway = await startGateway({ frontDoor: true, timeoutSeconds: 2, kubernetes: { kubeconfig, kcp: true } });
});
afterAll(() => Promise.all([gateway.stop(), api.stop()]));

const knock = (path, options) => send(gateway.url, path, { token: 'mine', ...options });

test('a write goes to the caller’s workspace once, keeps the bytes of its answer’s headers, and is recorded', async () => {
  const disposition = 'attachment; filename="日本é.txt"';
  answer = ({ socket }) =>
    socket.end(`HTTP/1.1 503 Busy\r\nContent-Length: 2\r\nContent-Disposition: ${disposition}\r\n\r\nno`);
  const path = '/api/v1/namespaces/a/pods/b/proxy';
  const { status, headers } = await knock(`/clusters/root:org${path}/private?q`, {
    method: 'PUT',
    body: 'abc',
  });
  expect([status, Buffer.from(headers['content-disposition'], 'latin1').toString()]).toEqual([
    503,
    disposition,
  ]);
  expect(api.requests.filter(({ method }) => method === 'PUT')).toMatchObject([
    { url: `/clusters/root:org${path}/private?q` },
  ]);
  await expect
    .poll(() => gateway.logs().at(-1))
    .toMatchObject({ user: 'dev', target: path, bytesIn: 3, bytesOut: 2 });
});

test('the API server’s side is closed when the caller leaves, and at the deadline', async () => {
  const held = [];
  answer = ({ socket }) => held.push(socket);
  const leaver = await openRaw(gateway.port);
  leaver.write(head('GET', '/api/v1/pods?watch=True', 'mine'));
  await expect.poll(() => held.length).toBe(1);
  expectRefusal(await knock('/api/v1/pods'), 504, 'relay', /timeoutSeconds/);
  await expect.poll(() => held.map(({ destroyed }) => destroyed)).toEqual([false, true]);
  leaver.destroy();
  await expect.poll(() => held[0].destroyed).toBe(true);
});

test('a revoked token is soon refused without asking', async () => {
  revoked = true;
  const before = api.requests.length;
  for (let turn = 0; turn < 20; turn++) expect((await knock('/api')).status).toBe(401);
  expect(api.requests.length - before).toBeLessThan(10);
});
