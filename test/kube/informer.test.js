import { PassThrough } from 'node:stream';
import { setImmediate as turn } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { Informers } from '../../dist/kube/informers.js';
import { Reflector } from '../../dist/kube/reflector.js';

const APPS = { group: 'example.org', version: 'v1', resource: 'apps' };
const app = (resourceVersion) => ({ metadata: { name: 'shop', resourceVersion } });

function setUp() {
  const api = { lists: [], watches: [], listed: async () => [app('1')] };
  const informers = new Informers(() => ({
    page: async (query) => api.lists.push(query) && { items: await api.listed(), resourceVersion: '1' },
    async watch(_query, signal) {
      const events = new PassThrough({ objectMode: true, signal });
      api.watches.push(events);
      return events;
    },
  }));
  const read = (labelSelector) => {
    const convert = ({ metadata }) => metadata.resourceVersion;
    const reflector = new Reflector(informers.of(APPS), { renewSeconds: 60, labelSelector, convert });
    onTestFinished(() => reflector.close());
    return reflector;
  };
  const start = async () => {
    informers.start();
    await turn();
  };
  return { api, informers, read, start };
}

test('readers of one resource share one list and one watch', async () => {
  const { api, read, start } = setUp();
  const readers = [read(), read()];
  await start();
  api.watches[0].write({ type: 'MODIFIED', object: app('2') });
  await turn();
  expect([api.lists.length, api.watches.length, ...readers.map(({ items }) => items.get('/shop'))]).toEqual([
    1,
    1,
    '2',
    '2',
  ]);
});

test.each([
  ['applies if all readers give it', 'a=b', 'a=b'],
  ['is left out if one reader wants every object', undefined, undefined],
])('a selector %s', async (_name, second, sent) => {
  const { api, read, start } = setUp();
  for (const selector of ['a=b', second]) read(selector);
  await start();
  expect(api.lists[0].labelSelector).toBe(sent);
});

test('a late reader gets every object, and the watch of the others is not ended', async () => {
  const { api, read, start } = setUp();
  read();
  await start();
  const late = read();
  await turn();
  expect([late.items.get('/shop'), api.watches[0].destroyed]).toEqual(['1', false]);
});

test('a late reader’s list does not undo a change that the watch has brought meanwhile', async () => {
  const { api, read, start } = setUp();
  read();
  await start();
  let answer;
  api.listed = () => new Promise((resolve) => (answer = resolve));
  const late = read();
  api.watches[0].write({ type: 'DELETED', object: app('2') });
  await turn();
  answer([app('1')]);
  await turn();
  expect([late.steadySince, late.items.size]).toEqual([expect.any(Number), 0]);
});

test('the watch ends with its last reader', async () => {
  const { api, read, start } = setUp();
  const readers = [read(), read()];
  await start();
  const ended = readers.map((reader) => reader.close() ?? api.watches[0].destroyed);
  expect(ended).toEqual([false, true]);
});

test('the failure of a reader that only listens in stops no other', async () => {
  const { informers, read, start } = setUp();
  const nothing = () => {};
  const listener = { onListStart: nothing, onListEnd: nothing, onWatch: nothing, onFailure: nothing };
  informers.of(APPS).add({ ...listener, onEvent: () => JSON.parse('') });
  const reader = read();
  await start();
  expect(reader.items.size).toBe(1);
});

test('a reader who comes during the first list does not put off the watch', async () => {
  const { api, read, start } = setUp();
  const answers = [];
  api.listed = () => new Promise((resolve) => answers.push(resolve));
  read();
  await start();
  const late = read();
  answers[0]([]);
  await turn();
  const watchesBeforeItsList = api.watches.length;
  answers[1]([app('1')]);
  await turn();
  expect([watchesBeforeItsList, late.items.size]).toEqual([1, 1]);
});
