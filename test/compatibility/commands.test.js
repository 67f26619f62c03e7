import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { send } from '../support/net/http.js';
import { freePort, ROOT, runSluice, startSluice, write } from '../support/processes.js';
import { install, kubeconfig, tokenOf } from './installation.js';
import { atLeast, fixture, RELEASES } from './releases.js';

describe.each(RELEASES)('%s', (release) => {
  const { programs, flags, runs } = fixture(release, 'commands.yaml');
  let installation;
  let servers;
  beforeAll(async () => {
    installation = await install(release);
    servers = {
      $SERVER: (await installation.serve('config/plain.yaml')).url,
      $TLS_SERVER: (await installation.serve('config/tls.yaml')).url,
    };
    write(
      installation.folder,
      'config/caller.kubeconfig',
      kubeconfig(servers.$TLS_SERVER, 'owner', 'reader'),
    );
  });
  afterAll(() => installation.stop());

  const expand = (word) => servers[word] ?? word;
  const options = (env = { SLUICE_SERVER: '$SERVER', SLUICE_TOKEN: tokenOf('owner') }) => ({
    cwd: installation.folder,
    env: {
      PATH: process.env.PATH,
      HOME: installation.folder,
      ...Object.fromEntries(Object.entries(env).map(([name, value]) => [name, expand(value)])),
    },
  });
  function start(...args) {
    const program = startSluice(args, options());
    onTestFinished(() => program.stop());
    return program;
  }

  test.each(programs)('the package installs %s', (program) => {
    expect(JSON.parse(readFileSync(join(ROOT, 'package.json'))).bin).toHaveProperty([program], 'dist/cli.js');
  });

  test.concurrent.each(Object.entries(flags))('%s has its flags', async (command, names) => {
    const { stdout } = await runSluice([command, '--help']);
    // Only where a flag is defined: the examples name flags too.
    const defined = [...stdout.matchAll(/^ {2}(?:(-\w), )?(--[-\w]+)/gm)].flatMap((match) => match.slice(1));
    expect(defined).toEqual(atLeast(names));
  });

  test.concurrent.each(Object.entries(runs))('runs with %s', async (_name, { args, env, input, result }) => {
    const ran = await runSluice(args.map(expand), { ...options(env), input });
    const json = result.json && ran.stdout ? JSON.parse(ran.stdout) : undefined;
    expect({ ...ran, json }).toEqual(atLeast({ code: 0, ...result }));
  });

  test('logs -f prints what is written later', async () => {
    const logs = start('logs', 'demo', '-f');
    await logs.waitFor(/line 100\n/);
    await installation.agent.post('/env', { env: { SAY: 'later' }, restart: true });
    await expect.poll(() => logs.stdout).toContain('later\n');
  });

  test('port-forward --verb forwards the port that it prints', async () => {
    const [, address] = await start('port-forward', 'web', '--verb', 'raw', '0').waitFor(
      /Forwarding from (\S+)\n/,
    );
    expect((await send(`http://${address}`, '/a')).json.url).toBe('/a');
  });

  test('agent listens where --host, --port and --exec-port say', async () => {
    const [port, execPort] = [await freePort(), await freePort()];
    const where = ['--host', '127.0.0.2', '--port', `${port}`, '--exec-port', `${execPort}`];
    const agent = start(
      'agent',
      '--workdir',
      '.',
      '--token-file',
      'config/owner.token',
      ...where,
      '--',
      'true',
    );
    expect(JSON.parse((await agent.waitFor(/^.*"listening".*\n/m))[0])).toMatchObject({
      url: `http://127.0.0.2:${port}`,
      execUrl: `http://127.0.0.2:${execPort}`,
    });
  });

  test('serve exits with 0 after SIGTERM', async () => {
    const gateway = start('serve', '--config', 'config/files.yaml');
    await gateway.waitFor(/"listening"/);
    expect(await gateway.stop('SIGTERM')).toBe(0);
  });
});
