import { writeFileSync } from 'node:fs';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { RULES } from '../../support/gateway/manifests.js';
import { keyFile } from '../../support/gateway/previews.js';
import { makeToken, revokeToken, tokenSettings } from '../../support/gateway/tokens.js';
import { useClockedWorld } from '../../support/gateway/use-world.js';
import { send } from '../../support/net/http.js';
import { scratch, until, write } from '../../support/processes.js';

const SWEEP_MS = 250;
const tokens = tokenSettings();
const block = { file: write(scratch(), 'block.yaml', '') };
const world = useClockedWorld(
  { tokens, block, identitySeconds: 20, recheckSeconds: 600 },
  { ...RULES, busy: RULES.owner, blocked: RULES.owner },
);
const call = ({ token }) => world.send(app.at('/proxy/'), { token });
const statusOf = async (token) => (await call(token)).status;
const socketOf = ({ token }) => world.openWebSocket(app.at('/proxy/'), { token });
const soon = (look) =>
  until(async () => {
    await world.pass(200);
    return look();
  });
let app;

beforeAll(async () => {
  app = await world.add();
});
// A timestamp holds whole seconds.
beforeEach(() => world.pass(1000 - (world.clock.wallTime() % 1000)));

test('a token opens calls for its expirationSeconds', async () => {
  const token = await makeToken(world, { expirationSeconds: 5 });
  await world.pass(4999);
  const before = await statusOf(token);
  await world.pass(1);
  expect([before, (await call(token)).json.message]).toEqual([200, 'this Sluice token has expired']);
});

test('a stream ends with a token that has a name', async () => {
  const socket = await socketOf(await makeToken(world, { name: app.name, expirationSeconds: 5 }));
  await expect(world.after(5000, socket.closed, SWEEP_MS)).resolves.toBeDefined();
});

test('a stream of a token for everything lasts until identitySeconds after the token was made', async () => {
  const token = await makeToken(world, { expirationSeconds: 5 });
  await world.pass(4000);
  await expect(world.after(16_000, (await socketOf(token)).closed, SWEEP_MS)).resolves.toBeDefined();
});

describe('revoking a token', () => {
  test('refuses its next call', async () => {
    const token = await makeToken(world);
    await call(token);
    await revokeToken(world, token.id);
    expect((await call(token)).json).toMatchObject({
      code: 401,
      message: 'this Sluice token has been revoked',
    });
  });

  test('ends its streams, even after it has expired', async () => {
    const token = await makeToken(world, { expirationSeconds: 5 });
    const socket = await socketOf(token);
    await world.pass(6000);
    await revokeToken(world, token.id);
    await expect(world.within(SWEEP_MS, socket.closed)).resolves.toBeDefined();
  });

  test('ends a call that has outlasted it by as long as a command can', async () => {
    const slow = await world.add();
    const gateway = await world.addGateway({ timeoutSeconds: 600 });
    slow.workload.handle = () => {};
    const { token, id } = await makeToken(world, { name: slow.name, expirationSeconds: 5 });
    const answer = send(gateway.url, slow.at('/api/'), { token });
    await until(() => slow.workload.requests.length);
    await world.pass(120_000);
    await revokeToken(world, id, { gateway });
    expect((await world.within(SWEEP_MS, answer)).status).toBe(401);
  });

  test("leaves its maker's other tokens", async () => {
    const [first, second] = [await makeToken(world), await makeToken(world)];
    await revokeToken(world, first.id);
    expect(await statusOf(second)).toBe(200);
  });

  test('twice is no error', async () => {
    const { id } = await makeToken(world);
    await revokeToken(world, id);
    expect((await revokeToken(world, id)).status).toBe(200);
  });

  test('of someone else is a 404, and does nothing', async () => {
    const token = await makeToken(world);
    const { status } = await revokeToken(world, token.id, { token: world.tokens.reader });
    expect([status, await statusOf(token)]).toEqual([404, 200]);
  });

  test('with a mistyped id is a 404', async () => {
    expect((await revokeToken(world, (await makeToken(world)).id.slice(1))).status).toBe(404);
  });
});

test("past 256 revocations, all of that user's tokens so far end, and no others", async () => {
  const busy = { token: world.tokens.busy };
  const [earlier, ofOwner] = [await makeToken(world, {}, busy), await makeToken(world)];
  const revokeOne = async () => revokeToken(world, (await makeToken(world, {}, busy)).id, busy);
  for (let count = 0; count < 256; count++) await revokeOne();
  const atBound = await statusOf(earlier);
  await revokeOne();
  const later = await makeToken(world, {}, busy);
  expect([atBound, ...(await Promise.all([earlier, ofOwner, later].map(statusOf)))]).toEqual([
    200, 401, 200, 200,
  ]);
});

test('blocking its maker ends a token and its streams', async () => {
  const token = await makeToken(world, {}, { token: world.tokens.blocked });
  const socket = await socketOf(token);
  writeFileSync(block.file, 'users: [blocked]');
  await soon(async () => (await statusOf(token)) === 403);
  await expect(world.within(SWEEP_MS, socket.closed)).resolves.toBeDefined();
});

test('taking its key away ends a token and its streams', async () => {
  const token = await makeToken(world);
  const socket = await socketOf(token);
  keyFile(tokens.keyFiles[0]);
  await soon(async () => (await call(token)).json.message?.includes('a key of this gateway'));
  await expect(world.within(SWEEP_MS, socket.closed)).resolves.toBeDefined();
});
