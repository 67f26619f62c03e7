import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from './support/processes.js';

const PRIVATE = [
  /\b(_dump|_httpMessage|_handle|_readableState|_writableState|destroySoon)\b/,
  /\b(getForPromString|hashMap)\b|prom-client\//,
  // Any other member with an underscore, but the one that a Writable is documented to implement.
  /(\.|\[')_(?!write\b)[a-z]\w*/,
];
test('the source uses no private API of Node or of prom-client, but the handle of an accepted socket', () => {
  const files = readdirSync(join(ROOT, 'src'), { recursive: true }).filter((file) => file.endsWith('.ts'));
  const uses = files.flatMap((file) => {
    const source = readFileSync(join(ROOT, 'src', file), 'utf8');
    return PRIVATE.flatMap((pattern) => pattern.exec(source)?.[0] ?? []).map((name) => `${file}: ${name}`);
  });
  expect(files).toContain('cli.ts');
  expect(new Set(uses)).toEqual(
    new Set(['http/accepted-socket.ts: _handle', 'http/accepted-socket.ts: ._handle']),
  );
});
