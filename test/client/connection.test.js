import { afterEach, expect, test, vi } from 'vitest';
import { Client } from '../../dist/index.js';
import { useFilesWorld } from '../support/gateway/use-world.js';

const world = useFilesWorld();
afterEach(() => vi.unstubAllEnvs());

function setVariables() {
  vi.stubEnv('SLUICE_SERVER', world.gateway.url);
  vi.stubEnv('SLUICE_TOKEN', world.tokens.owner);
}

async function errorFor(body) {
  const { name, workload } = await world.add();
  workload.handle = (_, response) => response.writeHead(404, { 'X-Why': 'gone' }).end(body);
  const client = new Client({ server: world.gateway.url, token: world.tokens.owner });
  return client.call({ name }, 'api').catch((error) => error);
}

test('with no options, SLUICE_SERVER and SLUICE_TOKEN are used', async () => {
  const { name } = await world.add();
  setVariables();
  expect(await new Client().describe({ name })).toMatchObject({ name });
});

test('a kubeconfig in the options wins over SLUICE_SERVER', async () => {
  setVariables();
  const client = new Client({ kubeconfig: `${world.folder}/missing` });
  await expect(client.describe({ name: 'any' })).rejects.toThrow(/missing: cannot be read/);
});

test('SLUICE_TOKEN is not sent to a server in the options', () => {
  setVariables();
  expect(() => new Client({ server: world.gateway.url })).toThrow(/needs a token/);
});

test('the error for the app’s own 404 carries the answer', async () => {
  const body = Buffer.alloc(100_000, 0xff);
  const { status, step, answer } = await errorFor(body);
  expect([status, step, answer.headers['x-why'], answer.truncated]).toEqual([404, undefined, 'gone', false]);
  expect(answer.body.equals(body)).toBe(true);
});

test('an error keeps only the first MiB of the answer, and says so', async () => {
  const { answer } = await errorFor(Buffer.alloc(2 ** 21));
  expect([answer.body.length, answer.truncated]).toEqual([2 ** 20, true]);
});
