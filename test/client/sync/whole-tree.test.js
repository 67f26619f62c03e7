import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { tree } from '../../support/agent/sync.js';

import { useSync } from '../../support/agent/use-sync.js';

const { world, template, textOf, sync, empty, warningsOf } = useSync();

describe('without a manifest', () => {
  let plain;
  beforeAll(async () => {
    plain = await world.addAgent(['true']);
  });
  beforeEach(() => empty(plain));

  test('sends the whole tree, at the next revision', async () => {
    await plain.workload.post('/sync', { files: [], sourceRevision: 7 });
    await sync(tree({ '\uff5e': '\ufeffa\r\n', '😀': '' }), {}, plain);
    expect((await plain.workload.get('/status')).json.sourceRevision).toBe(8);
    expect(textOf('\uff5e', plain.workload)).toBe('\ufeffa\r\n');
  });

  test('gets past a revision that is no longer reported', async () => {
    await plain.workload.post('/sync', { files: [], sourceRevision: 20 });
    await plain.workload.post('/sync', { files: [{ path: 'loose', content: '' }] });
    expect((await sync(tree({ next: '' }), {}, plain)).changed).toEqual(['next']);
  });

  test('names what it cannot carry', async () => {
    const folder = tree({
      'a.png': Buffer.of(255),
      'b.sh': '',
      'c/node_modules/x': '',
      'c/node_modules/y': '',
    });
    chmodSync(join(folder, 'b.sh'), 0o755);
    expect((await warningsOf(folder, plain)).join('\n')).toMatch(
      /^.*a\.png.*\nb\.sh.*\n.*c\/node_modules:.*$/,
    );
  });

  test('the command sends the rest, and exits 1, if a file is left out', async () => {
    const result = await world.sluice('sync', tree({ 'a.png': Buffer.of(255), rest: 'sent' }), plain.name);
    expect([result.code, textOf('rest', plain.workload)]).toEqual([1, 'sent']);
    expect(result.stdout).toMatch(/, 1 skipped\n$/);
  });

  test('names the largest files of a tree that is too large', async () => {
    const folder = tree({ a: 'a'.repeat(8 << 20), b: 'b'.repeat(9 << 20) });
    await expect(sync(folder, {}, plain)).rejects.toThrow(/largest are b, a/);
  });

  test.each([404, 405])('an agent that answers GET with %i gets the whole tree', async (status) => {
    const old = await world.add({ template });
    let sent;
    old.workload.handle = async (request, response) => {
      if (request.method === 'POST') sent = await json(request);
      response.writeHead(request.method === 'GET' && request.url === '/sync' ? status : 200).end('{}');
    };
    await sync(tree({ a: 'text' }), {}, old);
    expect(sent).toMatchObject({ files: [{ path: 'a', content: 'text' }], sourceRevision: 1 });
  });
});
