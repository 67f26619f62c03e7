import { describe, expect, test } from 'vitest';

import { injected, plan, removal } from '../../support/agent/inject.js';

describe('resources', () => {
  const small = { app: { resources: { limits: { cpu: 1, memory: '32Mi', 'ephemeral-storage': '50Mi' } } } };
  const memory = (amount) => ({ resources: { limits: { memory: amount } } });

  test('are raised by what the agent needs', () => {
    expect(plan(small).container.resources).toEqual({
      limits: { cpu: 1, memory: '224Mi', 'ephemeral-storage': '210Mi' },
    });
  });

  test.each([
    ['1Gi', '1216Mi'],
    ['0.5Gi', '704Mi'],
    ['100M', '288Mi'],
    ['1e8', '288Mi'],
    ['1024k', '193Mi'],
    [1048576, '193Mi'],
    ['1048576000m', '193Mi'],
  ])('of %s become %s', (from, to) => {
    expect(plan({ app: memory(from) }).container.resources.limits.memory).toBe(to);
  });

  test('stay equal in requests and limits', () => {
    const amounts = { memory: '64Mi' };
    const { resources } = plan({ app: { resources: { requests: amounts, limits: amounts } } }).container;
    expect(resources.requests).toEqual(resources.limits);
  });

  test('rise less in a request that is below its limit', () => {
    const resources = { requests: { memory: '16Mi' }, limits: { memory: '64Mi' } };
    expect(plan({ app: { resources } }).container.resources.requests.memory).toBe('80Mi');
  });

  test('of the whole Pod are raised too', () => {
    expect(plan(memory('64Mi')).pod.resources.limits.memory).toBe('256Mi');
  });

  test('are not raised twice, even once the API server has respelt them', () => {
    const settings = injected({ app: memory('832Mi') }, {}, memory('1Gi'));
    expect(plan(settings).container.resources.limits.memory).toBe('1024Mi');
  });

  test('that were set anew since are kept by --remove', () => {
    expect(removal(injected(small, {}, memory('2Gi'))).container.resources.limits.memory).toBe('2Gi');
  });
});
