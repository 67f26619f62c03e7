import fc from 'fast-check';
import { expect, test } from 'vitest';
import { OpenCalls } from '../../../dist/core/limits/open-calls.js';
import { finishConfig } from '../../../dist/gateway/config.js';

test('on kcp, a workspace has a limit of its own', () => {
  const calls = new OpenCalls(finishConfig({ kubernetes: { kcp: true }, limits: { perWorkspace: 1 } }));
  const first = {};
  calls.enterInstance(first, { workspace: 'a', key: 'a/1' });
  expect(() => calls.enterInstance({}, { workspace: 'a', key: 'a/2' })).toThrow(/one workspace/);
  calls.enterInstance({}, { workspace: 'b', key: 'b/1' });
  calls.leave(first);
  calls.enterInstance({}, { workspace: 'a', key: 'a/2' });
});

test('in any order of leaving, refused calls included, it knows exactly which are open', () => {
  const config = finishConfig({});
  const ids = [...Array(20).keys()];
  const orders = fc.shuffledSubarray(ids);
  fc.assert(
    fc.property(orders, orders, (entering, leaving) => {
      const open = new OpenCalls(config);
      const calls = ids.map((id) => ({ id, slot: 0 }));
      for (const id of entering) open.enter(calls[id], { key: 'caller' });
      for (const id of leaving) open.leave(calls[id]);
      const expected = entering.filter((id) => !leaving.includes(id));
      expect(
        open
          .all()
          .map(({ id }) => id)
          .sort(),
      ).toEqual(expected.sort());
    }),
    { seed: 1 },
  );
});
