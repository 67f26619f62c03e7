import { expect, test } from 'vitest';
import { finishConfig, warningsIn } from '../../dist/gateway/config.js';

const watch = { watch: true };

test.each([
  ['without watch', {}, /decisionSeconds: .* only with kubernetes.watch/],
  ['on kcp', { kubernetes: { ...watch, kcp: true } }, /decisionSeconds: .* on kcp/],
  ['with a cacheSeconds too short to watch', { kubernetes: watch, cacheSeconds: 1 }, /3 or more/],
])('a long decisionSeconds is refused %s', (_name, settings, message) => {
  expect(() => finishConfig({ ...settings, decisionSeconds: 60 })).toThrow(message);
});

test('decisionSeconds is cacheSeconds by default', () => {
  expect(finishConfig({ cacheSeconds: 7 }).decisionMs).toBe(7000);
});

test('with a cacheSeconds too short to watch, the gateway reads and says so', () => {
  const config = finishConfig({ kubernetes: watch, cacheSeconds: 0 });
  expect([config.watches, ...warningsIn(config)]).toEqual([
    false,
    expect.stringMatching(/watch has no effect/),
  ]);
});
