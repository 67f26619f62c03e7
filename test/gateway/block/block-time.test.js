import { expect, onTestFinished, test, vi } from 'vitest';
import { finishConfig } from '../../../dist/config/load.js';
import { userCaller } from '../../../dist/contract/caller.js';
import { BlockFile } from '../../../dist/gateway/block/block-file.js';
import { Blocks } from '../../../dist/gateway/block/blocks.js';
import { readText } from '../../../dist/support/documents.js';

// A real read would take real time.
vi.mock('../../../dist/support/documents.js', async (original) => ({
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
