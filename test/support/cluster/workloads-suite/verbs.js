import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { send } from '../../net/http.js';
import { scratch, until, write } from '../../processes.js';
import { grantIn, podsOf } from '../workloads.js';

/** `getWorld()` gives `{ cluster, kubectl, startKubectl }`, with `addWorkloads` done and `tenantsOf` the view. */
export function verbsSuite(getWorld) {
  const kubectl = (...args) => getWorld().kubectl(...args);
  const namesOf = async (app) => (await podsOf(getWorld().cluster, app)).map(({ metadata }) => metadata.name);

  function begin(user, args) {
    const program = getWorld().startKubectl(user, args);
    onTestFinished(() => program.stop('SIGKILL'));
    return program;
  }

  /** Forwards a port of `shop`, and asks it for its page. */
  async function forward(user, port, target = 'deploy/shop') {
    const program = begin(user, ['port-forward', target, `:${port}`]);
    const [, local] = await program.waitFor(/Forwarding from 127\.0\.0\.1:(\d+)/);
    return { program, text: (await send(`http://127.0.0.1:${local}`, '/').catch(() => {}))?.text };
  }

  describe('logs', () => {
    test('of each of two replicas', async () => {
      const names = await namesOf('shop');
      const logs = await Promise.all(
        names.map(async (name) => (await kubectl('bob', ['logs', name])).stdout),
      );
      expect(logs).toEqual([`shop runs in ${names[0]}\n`, `shop runs in ${names[1]}\n`]);
    });

    test.each([
      ['a sidecar', ['deploy/shop', '-c', 'helper'], 'helper is up\n'],
      ['an init container', ['shop', '-c', 'prepare'], 'prepared\n'],
      ['a finished Job', ['job/migrate'], 'migrated\n'],
      ['a finished Job, followed to its end', ['migrate', '-f'], 'migrated\n'],
      ["a CronJob's Pod, by the CronJob's name", ['nightly'], 'nightly ran\n'],
      ['nothing, with --tail 0', ['migrate', '--tail', '0'], ''],
      ['a few bytes, with --limit-bytes', ['migrate', '--limit-bytes', '3'], 'mig'],
    ])('of %s', async (_what, args, stdout) => {
      expect(await kubectl('alice', ['logs', ...args])).toMatchObject({ code: 0, stdout });
    });

    test('of a crashed container, with --previous', async () => {
      // A kubelet has none for a moment as it starts the container again.
      const previous = async () => (await kubectl('alice', ['logs', 'crasher', '--previous'])).stdout;
      await expect.poll(previous, { timeout: 60_000 }).toBe('about to crash\n');
    });

    test('with their times', async () => {
      const { stdout } = await kubectl('alice', ['logs', 'migrate', '--timestamps']);
      expect(stdout).toMatch(/^\d{4}-\S+ migrated\n$/);
    });

    test('of a container that never ran before say so', async () => {
      const { stderr } = await kubectl('alice', ['logs', 'billing', '--previous']);
      expect(stderr).toContain('previous terminated container "app"');
    });

    test('of a container that cannot start say why', async () => {
      expect((await kubectl('alice', ['logs', 'broken'])).stderr).toMatch(/is waiting to start: \w*Image/);
    });

    test('need their own right', async () => {
      expect((await kubectl('carol', ['logs', 'shop'])).stderr).toContain(
        'cannot get deployments/log "shop"',
      );
    });
  });

  describe('exec', () => {
    test('passes stdin, stdout, stderr and the exit code', async () => {
      const args = ['exec', '-i', 'deploy/shop', '-c', 'app', '--', 'sh', '-c', 'cat; echo oh >&2; exit 7'];
      const result = await kubectl('bob', args, { input: 'typed' });
      expect(result).toMatchObject({ code: 7, stdout: 'typed', stderr: expect.stringContaining('oh\n') });
    });

    test('runs in the Pod that is named', async () => {
      const [, name] = await namesOf('shop');
      expect((await kubectl('bob', ['exec', name, '--', 'sh', '-c', 'echo $POD'])).stdout).toBe(`${name}\n`);
    });

    test('copies a file there and back', async () => {
      const [folder, bytes] = [scratch(), randomBytes(300_000)];
      await kubectl('bob', ['cp', write(folder, 'out', bytes), 'shop:/tmp/copied']);
      await kubectl('bob', ['cp', 'shop:/tmp/copied', join(folder, 'back')]);
      expect(readFileSync(join(folder, 'back')).equals(bytes)).toBe(true);
    });

    test("says plainly that a program is missing, with none of the runtime's ids", async () => {
      const { stderr } = await kubectl('bob', ['exec', 'shop', '-c', 'app', '--', 'nope']);
      expect(stderr).toBe('error: the container has no such program\n');
    });

    test('is refused in a privileged Pod, by the field', async () => {
      const { stderr } = await kubectl('alice', ['exec', 'unsafe', '--', 'true']);
      expect(stderr).toMatch(/\(Conflict\).*spec\.containers\[0\]\.securityContext\.privileged/);
    });

    test('needs its own right', async () => {
      expect((await kubectl('dave', ['exec', 'shop', '--', 'true'])).stderr).toContain(
        'cannot create deployments/exec',
      );
    });

    test('ends when the right is revoked, and says that the command may go on', async () => {
      const shell = begin('leaver', ['exec', '-i', 'shop', '-c', 'app', '--', 'sh']);
      shell.child.stdin.write('echo $((6 * 7))\n');
      await shell.waitFor(/^42$/m);
      await getWorld().cluster.remove(grantIn('leaver', [])[1]);
      await until(() => shell.child.exitCode, 50_000);
      await shell.exited;
      expect(shell.stderr).toMatch(/"leaver" cannot get .*the command may still be running/);
    });
  });

  describe('port-forward', () => {
    test('reaches a declared port of the Pod that is named, with no right to exec', async () => {
      const [, name] = await namesOf('shop');
      expect((await forward('dave', 8080, name)).text).toBe(`${name}\n`);
    });

    test.each([
      ['that no container declares', 9000],
      ['that is declared', 9100],
    ])('reaches a loopback port %s', async (_what, port) => {
      expect((await forward('bob', port)).text).toBe('inside\n');
    });

    test.each([
      ['that no container declares', 9000],
      ['that is declared', 9100],
    ])('needs the right to exec for a loopback port %s', async (_what, port) => {
      const { program } = await forward('dave', port);
      expect(
        await program.waitFor(/loopback needs exec: user \S+ cannot create deployments\/exec/),
      ).toBeTruthy();
    });

    test('reaches no loopback port of a privileged Pod', async () => {
      const { program } = await forward('alice', 9000, 'unsafe');
      expect(await program.waitFor(/securityContext\.privileged fails the baseline/)).toBeTruthy();
    });

    test('says plainly that a port is closed', async () => {
      const { program } = await forward('bob', 9999);
      expect(await program.waitFor(/nothing in the Pod listens on port 9999"?$/m)).toBeTruthy();
    });
  });
}
