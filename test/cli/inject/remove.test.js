import { describe, expect, test } from 'vitest';

import { injected, removal } from '../../support/agent/inject.js';

describe('--remove', () => {
  test.each([
    ['keeps the label of a workload that was served before', { 'sluice.dev/enabled': 'true' }, 'true'],
    ['removes the label that inject added', {}, null],
  ])('%s', (_, labels, expected) => {
    expect(removal(injected({ labels })).patch.metadata.labels).toEqual({ 'sluice.dev/enabled': expected });
  });

  test.each([
    ['no command', null, null],
    ['the command that was replaced', ['serve'], ['serve']],
  ])('gives back %s', (_, command, expected) => {
    expect(removal(injected({ app: { command } }, { command: ['other'] })).container.command).toEqual(
      expected,
    );
  });

  test("drops the owner's own probe of the agent, and no other", () => {
    const probes = {
      livenessProbe: { httpGet: { path: '/healthz', port: 7070 } },
      readinessProbe: { tcpSocket: { port: 8080 } },
    };
    const { container } = removal(injected({}, {}, probes));
    expect([container.livenessProbe, container.readinessProbe]).toEqual([null, undefined]);
  });

  test('refuses a workload that has no agent', () => {
    expect(() => removal()).toThrow(/does not have the agent/);
  });
});
