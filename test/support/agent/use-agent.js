import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { startAgent } from './agent.js';

/** An agent that runs `script` for the tests of one file or group. It must then stop cleanly. */
export function useAgent(script = 'true', options = {}) {
  const agent = {};
  beforeAll(async () => {
    Object.assign(agent, await launch(script, options));
  });
  afterAll(() => stop(agent));
  return agent;
}

/** The same, for the test that is running. */
export async function agentForTest(script = 'true', options = {}) {
  const agent = await launch(script, options);
  onTestFinished(() => stop(agent));
  return agent;
}

async function launch(script, options) {
  const agent = await startAgent(['sh', '-c', script], options);
  return Object.assign(agent, {
    logs: async (query = '') => (await agent.get(`/logs${query}`)).text,
    status: async () => (await agent.get('/status')).json,
  });
}

async function stop(agent) {
  // The command's own code, which is 128 plus the signal's number if one ended it.
  expect([0, 143, 137]).toContain(await agent.stop());
}
