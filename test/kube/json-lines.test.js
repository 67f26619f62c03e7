import { PassThrough, Readable } from 'node:stream';
import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { DocumentTooLarge, documentsIn } from '../../dist/kube/json-lines.js';
import { Semaphore } from '../../dist/support/semaphore.js';

const read = (chunks, turns) => Readable.from(documentsIn(Readable.from(chunks), turns)).toArray();

test('documents come whole, however their bytes are cut', async () => {
  const document = fc.record({ text: fc.string({ unit: 'binary' }), size: fc.constantFrom(0, 20_000) });
  const property = fc.asyncProperty(
    fc.array(document),
    fc.integer({ min: 500, max: 30_000 }),
    async (made, step) => {
      const documents = made.map(({ text, size }) => ({ text: text + 'é'.repeat(size) }));
      const bytes = Buffer.from(documents.map((each) => `${JSON.stringify(each)}\n`).join(''));
      const chunks = Array.from({ length: Math.ceil(bytes.length / step) }, (_, index) =>
        bytes.subarray(index * step, (index + 1) * step),
      );
      expect(await read(chunks, new Semaphore(1))).toEqual(documents);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test('a line with no end is given up', async () => {
  await expect(read(Array(70).fill(Buffer.alloc(1 << 20, 'x')))).rejects.toThrow(DocumentTooLarge);
});

test('a stream that stalls in a large document gives up its turn', async () => {
  const turns = new Semaphore(1);
  const stalled = new PassThrough();
  stalled.write(`"${'x'.repeat(20_000)}`);
  const late = documentsIn(stalled, turns).next();
  await turn();
  expect(
    await read(
      [`"${'x'.repeat(20_000)}`, '"\n'].map((text) => Buffer.from(text)),
      turns,
    ),
  ).toHaveLength(1);
  stalled.end('"\n');
  expect((await late).value).toHaveLength(20_000);
});
