import { rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { until, write } from '../../support/processes.js';

const world = useFilesWorld();
let app;
const readerStatus = async () => (await world.send(app.at('/api'), { token: world.tokens.reader })).status;

describe('after a broken edit', () => {
  beforeAll(async () => {
    app = await world.add();
    write(world.folder, 'manifests/broken.yaml', 'kind: Secret\nstringData: { token: "hunter2\n');
    await world.gateway.waitFor(/broken\.yaml/);
  });

  test('the log says where it is, without its text', () => {
    expect(world.gateway.stdout).toMatch(/broken\.yaml: line \d/);
    expect(world.gateway.stdout).not.toContain('hunter2');
  });

  test('the last good state is kept', async () => {
    expect(await readerStatus()).toBe(200);
  });

  describe('a token follows its file', () => {
    beforeAll(() => {
      // One file that cannot be read must not hold up the others.
      rmSync(join(world.folder, 'nobody.token'));
      symlinkSync('nobody.token', join(world.folder, 'nobody.token'));
    });
    beforeEach(async () => {
      rmSync(join(world.folder, 'reader.token'), { force: true });
      await until(async () => (await readerStatus()) !== 200, 10_000);
    });

    test('when it is removed', async () => {
      expect(await readerStatus()).toBe(401);
    });

    test('when it comes back, with a byte-order mark and CRLF', async () => {
      write(world.folder, 'reader.token', `\ufeff${world.tokens.reader}\r\n`);
      await expect.poll(readerStatus).toBe(200);
    });
  });
});
