import { execFileSync } from 'node:child_process';
import { beforeAll, describe, expect, test } from 'vitest';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { head, openRaw } from '../../support/net/http.js';
import { findProgram, until, write } from '../../support/processes.js';

const world = useFilesWorld();

describe.runIf(findProgram('prlimit'))('out of file descriptors, while a token file changes', () => {
  const statuses = {};
  let path;
  beforeAll(async () => {
    path = (await world.add()).at('/status');
    const { gateway, tokens } = world;
    const prlimit = (...flags) => execFileSync('prlimit', ['--pid', `${gateway.pid}`, ...flags]).toString();
    const socket = await openRaw(new URL(gateway.url).port);
    const ask = async (token) => {
      socket.received = '';
      socket.write(head('GET', path, token));
      return Number((await until(() => /HTTP\/1.1 (\d+)/.exec(socket.received)))[1]);
    };
    await ask(tokens.owner);

    const limit = prlimit('--nofile', '--output=SOFT', '--noheadings').trim();
    prlimit('--nofile=3:');
    write(world.folder, 'reader.token', 'the-new-token');
    await gateway.waitFor(/reader\.token.*EMFILE/);
    await gateway.waitFor(/manifests.*EMFILE/);
    statuses.other = await ask(tokens.owner);
    statuses.withdrawn = await ask(tokens.reader);
    statuses.new = await ask('the-new-token');
    prlimit(`--nofile=${limit}:`);
    socket.destroy();
  });

  test('the log blames no file', () => expect(world.gateway.stdout).not.toMatch(/is broken|locked out/));

  test('other users are served', () => expect(statuses.other).toBe(200));

  test('the old and the new token are told to try again', () => {
    expect([statuses.withdrawn, statuses.new]).toEqual([503, 503]);
  });

  test('the new token works afterwards', async () => {
    await expect.poll(async () => (await world.send(path, { token: 'the-new-token' })).status).toBe(200);
  });
});
