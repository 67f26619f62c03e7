import { chmodSync, existsSync, lstatSync, mkdirSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { targetOf } from '../../../dist/cli/ssh/host.js';
import { skipUnlessInstalled } from '../../support/docs/guide.js';
import { run, runSluice, scratch, write } from '../../support/processes.js';

describe('a host name', () => {
  test.each([
    ['shop.sluice', 'shop', {}],
    ['Shop.Team-A.sluice', 'shop', { namespace: 'team-a' }],
    ['shop.v2.team-a.sluice-prod', 'shop.v2', { namespace: 'team-a' }],
    ['deploy_shop+api.team-a.sluice', 'deploy/shop', { namespace: 'team-a', component: 'api' }],
    ['deploy/shop.sluice', 'deploy/shop.sluice', {}],
  ])('%s stands for %s', (host, target, flags) => {
    expect(targetOf(host, {})).toEqual({ target, flags });
  });

  test.each(['.sluice', '-x.sluice', 'a b.sluice', 'a..sluice', 'a_b_c.sluice'])('%s is refused', (host) => {
    expect(() => targetOf(host, {})).toThrow(/is not of the form/);
  });
});

describe('sluice ssh-config --save', () => {
  function homeWith(content) {
    const home = join(scratch(), 'my home');
    if (content !== undefined) write(home, '.ssh/config', content);
    const file = join(home, '.ssh/config');
    const save = (...flags) =>
      runSluice(['ssh-config', '--save', ...flags], { env: { ...process.env, HOME: home } });
    /** What ssh makes of the file, for a host. */
    async function settingsOf(host) {
      skipUnlessInstalled('ssh');
      return (await run('ssh', ['-F', file, '-G', host])).stdout;
    }
    return { home, file, save, settingsOf };
  }

  test('makes a config that only its owner can read', async () => {
    const { home, file, save } = homeWith();
    await save();
    expect([join(home, '.ssh'), file].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600]);
  });

  test('keeps every byte of the rest, with its line ends, and changes nothing the second time', async () => {
    const own = Buffer.from('# caf\xe9\r\nHost a\r\n  User b', 'latin1');
    const { file, save } = homeWith(own);
    await save();
    const first = readFileSync(file);
    await save();
    expect(first.subarray(-own.length)).toEqual(own);
    expect(first.toString()).not.toMatch(/[^\r]\n/);
    expect(readFileSync(file)).toEqual(first);
  });

  test('beats what is set for all hosts, and changes nothing for other hosts', async () => {
    const included = write(scratch(), 'included', 'Host *\n  StrictHostKeyChecking yes\n');
    const { save, settingsOf } = homeWith(`User me\nInclude ${included}\nHost *\n  ProxyJump bastion\n`);
    const before = await settingsOf('other');
    await save();
    expect(await settingsOf('other')).toBe(before);
    expect(await settingsOf('shop.sluice')).toMatch(
      /^stricthostkeychecking false$[\s\S]*^proxycommand .* ssh --stdio -- '%h'$/m,
    );
  });

  test('moves its block back to the top, and leaves the lines around it their hosts', async () => {
    const { file, save, settingsOf } = homeWith('User me\n');
    await save();
    write(join(file, '..'), 'config', `Host * !other\n  ProxyJump bastion\n${readFileSync(file, 'utf8')}`);
    await save();
    expect(await settingsOf('shop.sluice')).toMatch(/^proxycommand /m);
    expect(await settingsOf('other')).toMatch(/^user me$/m);
  });

  test('gives a config that ssh reads, from one with a byte-order mark', async () => {
    const { save, settingsOf } = homeWith('\ufeffHost other\n  User me\n');
    await save();
    expect(await settingsOf('other')).toMatch(/^user me$/m);
  });

  test('writes through a link, and keeps the mode', async () => {
    const { home, file, save } = homeWith();
    const real = write(scratch(), 'dotfile', 'User me\n');
    chmodSync(real, 0o640);
    mkdirSync(join(home, '.ssh'), { recursive: true });
    symlinkSync(real, file);
    await save();
    expect([lstatSync(file).isSymbolicLink(), statSync(real).mode & 0o777]).toEqual([true, 0o640]);
    expect(readFileSync(real, 'utf8')).toContain('Host *.sluice\n');
  });

  test('keeps a block for each suffix', async () => {
    const { save, settingsOf } = homeWith();
    await save('--context', 'prod', '--suffix', 'sluice-prod');
    await save();
    expect(await settingsOf('shop.sluice-prod')).toContain('--context=prod');
    expect(await settingsOf('shop.sluice')).not.toContain('--context');
  });

  test('does not grow when two blocks are saved in turn', async () => {
    const { file, save } = homeWith('User me\n');
    await save();
    await save('--suffix', 'sluice-prod');
    const { size } = statSync(file);
    await save();
    expect(statSync(file).size).toBe(size);
  });

  test('leaves a config alone that has half of its block', async () => {
    const own = 'Host a\n# End *.sluice\n';
    const { file, save } = homeWith(own);
    expect((await save()).stderr).toMatch(/has only a part of the block/);
    expect(readFileSync(file, 'utf8')).toBe(own);
  });

  test('writes no token', async () => {
    const { file, save } = homeWith();
    expect((await save('--server', 'http://127.0.0.1:1', '--token', 'secret')).code).toBe(1);
    expect(existsSync(file)).toBe(false);
  });

  test("passes a flag's value as text", async () => {
    skipUnlessInstalled('ssh');
    const { home, file, save } = homeWith();
    const kubeconfig = join(home, `it's $(100%h) "mine"`);
    await save('--kubeconfig', kubeconfig);
    expect((await run('ssh', ['-F', file, 'shop.sluice'])).stderr).toContain(kubeconfig);
  });

  test('gives no shell a host name with a quote', async () => {
    skipUnlessInstalled('ssh');
    const { home, file, save } = homeWith();
    await save();
    // A newer ssh refuses such a name on its command line, but takes it from a second reading of its config.
    const { stdout } = await run(
      'ssh',
      [
        '-F',
        file,
        '-G',
        '-o',
        'HostName="a\'b.sluice"',
        '-o',
        'CanonicalizeHostname=yes',
        '-o',
        'CanonicalizeMaxDots=0',
        'alias',
      ],
      { cwd: home },
    );
    expect(stdout).toMatch(/^proxycommand false$/m);
  });
});
