import { expect, test, vi } from 'vitest';
import { userCaller } from '../../../dist/contract/caller.js';
import { blocking } from '../../../dist/features/blocking/index.js';
import { finishConfig } from '../../../dist/gateway/config.js';
import { readText } from '../../../dist/support/documents.js';
import { clockForTest } from '../../support/clock.js';

// A real read would take real time.
vi.mock('../../../dist/support/documents.js', async (original) => ({
  ...(await original()),
  readText: vi.fn(),
}));

test('an open call ends within 2 s of its user being listed', async () => {
  const clock = clockForTest();
  readText.mockResolvedValue('');
  const caller = userCaller({ user: 'alice', groups: [], extra: {} });
  const call = { isOpen: true, hasNoDeadline: true, entry: {}, caller, fail: vi.fn() };
  await blocking.start({
    config: finishConfig({ block: { file: 'block.yaml' } }),
    source: { authorizer: {}, store: {} },
    identities: { rememberedName: async () => 'alice' },
    openCalls: { all: () => [call] },
    backgroundWork: () => [],
    log: { info() {} },
  });
  await clock.advance(10_000);
  expect(call.fail).not.toHaveBeenCalled();
  readText.mockResolvedValue('users: [alice]');
  await clock.advance(2000);
  expect(call.fail).toHaveBeenCalled();
});
