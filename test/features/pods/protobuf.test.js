import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fieldsOf } from '../../../dist/features/pods/view/protobuf.js';

const seeded = { seed: 20_261_231, numRuns: 2000 };

const varint = (value) => (value < 128 ? [value] : [(value & 127) | 128, ...varint(value >>> 7)]);

test('the strings of a message are read back, past its numbers', () => {
  const fields = fc.dictionary(
    fc.integer({ min: 1, max: 40 }).map(String),
    fc.oneof(fc.nat(), fc.string({ maxLength: 300, size: 'max' })),
  );
  const property = fc.property(fields, (given) => {
    const bytes = Object.entries(given).flatMap(([number, value]) =>
      typeof value === 'number'
        ? [...varint(number * 8), ...varint(value)]
        : [...varint(number * 8 + 2), ...varint(value.length), ...Buffer.from(value)],
    );
    const read = [...fieldsOf(Buffer.from(bytes))].map(([number, value]) => [`${number}`, `${value}`]);
    expect(read).toEqual(Object.entries(given).filter(([, value]) => typeof value === 'string'));
  });
  fc.assert(property, seeded);
});

test('any other bytes are read or are a 400', () => {
  const property = fc.property(fc.uint8Array({ maxLength: 400 }), (bytes) => {
    try {
      return fieldsOf(Buffer.from(bytes)) instanceof Map;
    } catch (error) {
      return error.code === 400;
    }
  });
  fc.assert(property, seeded);
});
