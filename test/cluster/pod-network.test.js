import { expect, onTestFinished, test } from 'vitest';
import { makePodNetwork, startSandbox } from '../support/kubelet/sandbox.js';
import { findProgram, run } from '../support/processes.js';

async function bridgeMac() {
  const { stdout } = await run(findProgram('ip'), ['-json', 'link', 'show', 'pods']);
  return JSON.parse(stdout)[0].address;
}

test("the stand-in kubelet's bridge keeps its MAC address when a Pod joins", async () => {
  await makePodNetwork();
  const before = await bridgeMac();
  const sandbox = await startSandbox();
  onTestFinished(() => sandbox.stop());
  expect(await bridgeMac()).toBe(before);
});
