import { beforeEach, expect, test, vi } from 'vitest';
import { ForwardedConnection } from '../../../dist/features/tunnel/kubectl/forwarded-connection.js';
import { clockForTest } from '../../support/clock.js';

let clock;
const MINUTE_MS = 60_000;

beforeEach(() => {
  clock = clockForTest();
});

/** A connection that has been sent more than may wait, before its workload is reached. */
function upload() {
  const carrier = { exchange: {}, writer: { data: () => true }, setFull: vi.fn() };
  const connection = new ForwardedConnection(carrier, 3, 1);
  const fail = vi.fn();
  connection.call = { fail };
  connection.receive(Buffer.alloc(1 << 20));
  const reach = (sendQueue = async () => 4_000_000) => {
    connection.reach({ sendQueue });
    connection.read({ onData: () => false });
  };
  return { carrier, connection, fail, reach };
}

async function repeatFor(ms, action) {
  for (let passed = 0; passed < ms; passed += 20_000) {
    await clock.advance(20_000);
    action();
  }
}

test('a wake holds up the session, and cuts nothing however long it takes', async () => {
  const { carrier, connection, fail } = upload();
  await clock.advance(10 * MINUTE_MS);
  expect(carrier.setFull).toHaveBeenLastCalledWith(connection, true);
  expect(fail).not.toHaveBeenCalled();
});

test('a workload that reads nothing is cut 25 s after it was reached', async () => {
  const { fail, reach } = upload();
  await clock.advance(MINUTE_MS);
  reach();
  await clock.advance(24_999);
  expect(fail).not.toHaveBeenCalled();
  await clock.advance(1);
  expect(fail.mock.calls).toMatchObject([[{ message: expect.stringContaining('stopped reading') }]]);
});

test('a workload that reads too slowly to make room is not cut', async () => {
  const { fail, reach } = upload();
  let queued = 4_000_000;
  reach(async () => queued);
  await repeatFor(10 * MINUTE_MS, () => (queued -= 1000));
  expect(fail).not.toHaveBeenCalled();
});

test('a workload that is still sending is not cut', async () => {
  const { connection, fail, reach } = upload();
  reach();
  await repeatFor(10 * MINUTE_MS, () => connection.write(Buffer.from('more')));
  expect(fail).not.toHaveBeenCalled();
});

test('a workload that has caught up may be silent', async () => {
  const { carrier, connection, fail, reach } = upload();
  reach();
  connection.resume();
  await clock.advance(10 * MINUTE_MS);
  expect(carrier.setFull).toHaveBeenLastCalledWith(connection, false);
  expect(fail).not.toHaveBeenCalled();
});
