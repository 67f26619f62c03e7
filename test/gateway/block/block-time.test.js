import { expect, onTestFinished, test, vi } from 'vitest';
import { finishConfig } from '../../../src/config/load.ts';
import { userCaller } from '../../../src/contract/caller.ts';
import { BlockFile } from '../../../src/gateway/block/block-file.ts';
import { Blocks } from '../../../src/gateway/block/blocks.ts';
import { readText } from '../../../src/support/documents.ts';

// A real read would take real time.
vi.mock('../../../src/support/documents.ts', async (original) => ({
  ...(await original()),
  readText: vi.fn(),
}));

test('an open call ends within 2 s of its user being listed', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  readText.mockResolvedValue('');
  const file = await BlockFile.load({ file: 'block.yaml' });
  file.follow({ info() {} });
  const request = { caller: userCaller({ user: 'alice', groups: [], extra: {} }), scope: {} };
  const call = { isOpen: true, hasNoDeadline: true, request, fail: vi.fn() };
  new Blocks({
    config: finishConfig({}),
    file,
    source: { authorizer: {}, store: {} },
    userNames: { remembered: async () => 'alice' },
    openCalls: { all: () => [call] },
    commands: { all: () => [] },
  });
  await vi.advanceTimersByTimeAsync(10_000);
  expect(call.fail).not.toHaveBeenCalled();
  readText.mockResolvedValue('users: [alice]');
  await vi.advanceTimersByTimeAsync(2000);
  expect(call.fail).toHaveBeenCalled();
});
