import { existsSync, openSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { send } from '../../support/net/http.js';
import { freePort, scratch, startSluice, until, write } from '../../support/processes.js';

/** A gateway whose every call is a refusal, and so a line of its log. */
async function startGateway(stdout) {
  const [port, adminPort] = [await freePort(), await freePort()];
  const config = { listen: { port }, admin: { port: adminPort }, files: { directory: scratch() } };
  const gateway = startSluice(
    ['serve', '--config', write(scratch(), 'gateway.json', { ...config, drainSeconds: 1 })],
    {
      stdio: ['ignore', stdout, 'pipe'],
    },
  );
  gateway.call = async () => (await send(`http://127.0.0.1:${port}`, '/')).status;
  gateway.dropped = async () =>
    Number(
      /^sluice_log_dropped_lines_total (\d+)/m.exec(
        (await send(`http://127.0.0.1:${adminPort}`, '/metrics')).text,
      )[1],
    );
  await until(() => gateway.call().catch(() => {}));
  return gateway;
}

describe.runIf(existsSync('/dev/full'))('with the log on a full disk', () => {
  let gateway;
  beforeAll(async () => {
    gateway = await startGateway(openSync('/dev/full', 'w'));
    await gateway.waitFor(/dropped/);
  });

  test('calls are answered', async () => expect(await gateway.call()).toBe(404));

  test('each dropped line is counted', () => expect.poll(gateway.dropped).toBe(3));

  test('stderr says so, once', () =>
    expect(gateway.stderr).toBe('warning: lines of the log are being dropped (ENOSPC)\n'));

  test('SIGTERM still ends the gateway', async () => expect(await gateway.stop('SIGTERM')).toBe(0));
});

test('a log whose reader has gone does not end the gateway', async () => {
  const gateway = await startGateway('pipe');
  gateway.child.stdout.destroy();
  await until(async () => (await gateway.call()) && (await gateway.dropped()) > 0);
  expect([await gateway.call(), await gateway.stop()]).toEqual([404, 0]);
});
