import { expect, test } from 'vitest';
import { uuid } from '../../../dist/support/uuid.js';

const ids = Array.from({ length: 2000 }, uuid);

test('an id is a UUID of version 4', () => {
  const form = /^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/;
  expect(ids.filter((id) => !form.test(id))).toEqual([]);
});

test('no id comes twice, though the random bytes are used up several times', () => {
  expect(new Set(ids).size).toBe(ids.length);
});
