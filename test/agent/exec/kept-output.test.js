import fc from 'fast-check';
import { expect, test } from 'vitest';
import { KEPT_BYTES, KeptOutput, OutputBudget } from '../../../dist/agent/exec/kept-output.js';

const MIB = 1024 * 1024;

/** Each byte as `[stream, value]` would be slow, so the streams are a second string of bytes. */
function readAll(output) {
  const [bytes, streams] = [[], []];
  for (let offset = output.start; offset < output.end; offset += bytes.at(-1).length) {
    const piece = output.read(offset);
    bytes.push(Buffer.from(piece.bytes));
    streams.push(Buffer.alloc(piece.bytes.length, piece.stream[3]));
  }
  return [Buffer.concat(bytes), Buffer.concat(streams)];
}

function fill(output, bytes) {
  const chunk = Buffer.alloc(50_000);
  for (let done = 0; done < bytes; done += chunk.length) output.append('stdout', chunk);
  return output;
}

test('any writes are read back in order, each on its stream, and their last 4 MiB are kept', () => {
  const size = fc.oneof(fc.nat(3), fc.nat(70_000), fc.nat(2 * MIB));
  const writes = fc.array(fc.tuple(fc.constantFrom('stdout', 'stderr'), size), {
    maxLength: 30,
    size: 'max',
  });
  const property = fc.property(writes, fc.boolean(), (written, hasEnded) => {
    const output = new KeptOutput(new OutputBudget());
    const chunks = written.map(([, length], index) => Buffer.alloc(length, `${index},`));
    for (const [index, [stream]] of written.entries()) output.append(stream, chunks[index]);
    if (hasEnded) output.shrink(false);
    const last = (buffers) => Buffer.concat(buffers).subarray(-KEPT_BYTES);
    const [bytes, streams] = readAll(output);
    const expectedStreams = last(written.map(([stream, length]) => Buffer.alloc(length, stream[3])));
    return (
      bytes.equals(last(chunks)) && streams.equals(expectedStreams) && output.tail(output.start).equals(bytes)
    );
  });
  fc.assert(property, { seed: 1, numRuns: 40 });
});

test('streams that take turns at every byte stay apart', () => {
  const output = new KeptOutput(new OutputBudget());
  for (let index = 0; index < 5000; index++) output.append(index % 2 ? 'stderr' : 'stdout', Buffer.from('x'));
  expect(`${readAll(output)[1]}`).toBe('oe'.repeat(2500));
});

test('64 commands share 32 MiB evenly', () => {
  const budget = new OutputBudget();
  const outputs = Array.from({ length: 64 }, () => new KeptOutput(budget));
  for (let round = 0; round < 2; round++) for (const output of outputs) fill(output, MIB);
  expect(budget.bytes).toBeLessThanOrEqual(32 * MIB);
  expect(Math.min(...outputs.map(({ start, end }) => end - start))).toBeGreaterThan(0.3 * MIB);
});

test('what a caller waits for is never dropped, and the command is told to wait', () => {
  const budget = new OutputBudget();
  const held = fill(Object.assign(new KeptOutput(budget), { heldFrom: 0 }), 5 * MIB);
  for (let index = 0; index < 10; index++) fill(new KeptOutput(budget), 4 * MIB);
  expect([held.start, held.isFull]).toEqual([0, true]);
});

test('callers who are all away hold little more than the 32 MiB', () => {
  const budget = new OutputBudget();
  for (let index = 0; index < 64; index++) {
    const output = Object.assign(new KeptOutput(budget), { heldFrom: 0 });
    while (!output.isFull) fill(output, 1);
  }
  expect(budget.bytes).toBeLessThan(52 * MIB);
});

test('a short output that has ended takes no more than its bytes', () => {
  const budget = new OutputBudget();
  const output = new KeptOutput(budget);
  output.append('stdout', Buffer.from('done'));
  output.shrink(true);
  expect([budget.bytes, `${output.tail(0)}`]).toEqual([4, 'done']);
});
