// The client against a scripted gateway, for what a real one takes a minute to show.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, test, vi } from 'vitest';
import { RestClient } from '../../dist/client/rest-client.js';
import { Client } from '../../dist/index.js';
import { clockForTest } from '../support/clock.js';
import { until } from '../support/processes.js';

const REF = { name: 'shop' };

/** Answers the index with `state`, and holds every other call in `held`. */
async function scripted({ onTestFinished }, state) {
  const gateway = { clock: clockForTest(), state, held: [], notices: [] };
  const server = createServer((request, response) => {
    if (!request.url.endsWith('/shop')) return gateway.held.push(response);
    const verbs = { proxy: { methods: ['GET'] } };
    const components = { main: { verbs: { exec: { methods: ['POST'] } } } };
    response.end(JSON.stringify({ state: gateway.state, verbs, components }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const options = {
    server: `http://127.0.0.1:${server.address().port}`,
    token: 'token',
    onWaking: ({ name }) => gateway.notices.push(name),
  };
  return Object.assign(gateway, { rest: new RestClient(options), client: new Client(options) });
}

/** Moves on to the client's first look at the index, a second after its call, and lets it take in the answer. */
async function firstLook({ clock, held, notices }) {
  await until(() => held.length > 0);
  const sleep = vi.spyOn(clock, 'sleep');
  await clock.advance(1000);
  // It either tells of the wake, or sleeps until its next look.
  await until(() => notices.length > 0 || sleep.mock.calls.length > 0);
}

test('a time limit does not end a wait for a wake', async (context) => {
  const gateway = await scripted(context, 'suspended');
  const answer = gateway.rest.json(REF, 'proxy', { timeoutMs: 3500 });
  await firstLook(gateway);
  await gateway.clock.advance(60_000);
  gateway.held[0].end('"served"');
  expect(await answer).toBe('served');
});

test('a time limit ends a slow call to a running workload', async (context) => {
  const gateway = await scripted(context, 'running');
  const answer = gateway.rest.json(REF, 'proxy', { timeoutMs: 3500 }).catch((error) => error);
  await firstLook(gateway);
  await gateway.clock.advance(2500);
  expect((await answer).message).toContain('did not answer in time');
});

test('calls that wait together give one notice', async (context) => {
  const gateway = await scripted(context, 'waking');
  const answers = Array.from({ length: 5 }, () => gateway.rest.json(REF, 'proxy'));
  await until(() => gateway.held.length === 5);
  await firstLook(gateway);
  for (const response of gateway.held) response.end('1');
  await Promise.all(answers);
  expect(gateway.notices).toEqual(['shop']);
});

test("the API server's cut during a wake is explained", async (context) => {
  const gateway = await scripted(context, 'waking');
  const answer = gateway.client.call(REF, 'proxy');
  await firstLook(gateway);
  gateway.held[0].writeHead(504).end('{"kind":"Status","message":"Timeout"}');
  await expect(answer).rejects.toThrow(/shop was still waking.*60 s.*try again/);
});

test('a command that waits for a wake can be cancelled', async (context) => {
  const gateway = await scripted(context, 'waking');
  const cancel = new AbortController();
  const result = gateway.client.exec(REF, ['true'], { signal: cancel.signal });
  await until(() => gateway.held.length > 0);
  gateway.held[0].writeHead(404).end('no "process" verb');
  await until(() => gateway.held.length > 1);
  await firstLook(gateway);
  cancel.abort(new Error('interrupted'));
  await expect(result).rejects.toThrow('interrupted');
});
