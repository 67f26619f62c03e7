import { describe, expect, test } from 'vitest';
import { compare, DIRECTIONS } from './differential.js';
import { Messages } from './messages.js';

describe.each(Object.entries(DIRECTIONS))('%s, cut at every byte', (_name, direction) => {
  test('valid ones are all accepted, and read as Node reads them', async () => {
    const messages = new Messages(1);
    for (let run = 0; run < 100; run++)
      expect(await compare(direction, direction.generate(messages), { isValid: true })).toBe(true);
  });

  test('mutated ones are refused, or read as Node reads them', async () => {
    const messages = new Messages(2);
    const runs = 400;
    let accepted = 0;
    for (let run = 0; run < runs; run++)
      if (await compare(direction, messages.mutate(direction.generate(messages)))) accepted++;
    expect(accepted / runs).toBeGreaterThan(0.2);
    expect(accepted / runs).toBeLessThan(0.8);
  });
});

// Node refuses these, so each is compared with its usual spelling.
test.each([
  [
    'a later minor version',
    'requests',
    (text) => text.replace(/^(.*HTTP\/1\.)1/, (_all, start) => `${start}7`),
  ],
  ['a later minor version', 'answers', (text) => text.replace(/^HTTP\/1\.1/, 'HTTP/1.7')],
  ['spaces in chunk extensions', 'requests', (text) => text.replaceAll(';a=b;c', ' ;\ta = b ; c')],
  ['spaces before a colon', 'answers', (text) => text.replace(/^(HTTP.*\r\n[-\w]+):/, '$1 \t:')],
])('%s in %s, whole or cut, read as the usual spelling', (_name, direction, respell) => {
  const { generate, engine } = DIRECTIONS[direction];
  const messages = new Messages(3);
  const texts = Array.from({ length: 300 }, () => generate(messages)).filter(
    (text) => respell(text) !== text,
  );
  expect(texts.length).toBeGreaterThan(20);
  for (const text of texts)
    for (const pieces of [[respell(text)], [...respell(text)]])
      expect(engine(pieces).messages, text).toEqual(engine([text]).messages);
});
