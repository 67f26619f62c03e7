import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { openShell, skipUnlessInstalled, startDemo, withPorts } from '../support/docs/guide.js';
import { send } from '../support/net/http.js';
import { freePort, isRunning, runSluice, scratch } from '../support/processes.js';

describe('the commands that npm start prints', () => {
  let demo;
  let exports;
  let commands;
  beforeAll(async () => {
    demo = await startDemo();
    const lines = demo.stdout.match(/(?<=^ {2})[^#\s].*/gm).map((line) => line.replace(/\s+# .*/, ''));
    exports = lines.filter((line) => line.startsWith('export '));
    commands = lines.filter((line) => !exports.includes(line));
  });
  afterAll(() => demo?.stop());

  /** Pastes the exports, and then the one command that matches, into a new shell. */
  async function paste(pattern, edit = (command) => command) {
    const command = edit(commands.find((each) => pattern.test(each)));
    skipUnlessInstalled(command);
    const type = openShell({ env: { PATH: process.env.PATH } });
    for (const line of exports) await type(line);
    return type(command);
  }

  const [SYNC, EXEC, LOGS, FORWARD] = [/ sync /, / exec demo -- /, /^sluice logs /, / port-forward /];
  const [OPEN, COPY] = [/^sluice open /, /^sluice cp /];
  const ONE_SHOT = [
    ['list shows the instance', / list$/, 0, /^demo +True/m],
    ['describe lists the verbs', / describe /, 0, /app +log +GET/],
    ['call fetches the page', /^sluice .*proxy\/$/, 0, /<h1>/],
    ['call shows a refusal', / DELETE$/, 1, /\(405\)/],
    ['exec --detach prints an id', / --detach /, 0, /^[0-9a-f]{12}\n$/],
    ['ps lists that command', / ps /, 0, /running .* sleep 600/],
    ['curl fetches the page', /^curl /, 0, /200 OK[\s\S]*<h1>/],
  ];

  /** Follows a link as a browser does, with every name under .localhost on loopback. */
  async function visit(link) {
    const { host, origin, pathname, search } = new URL(link);
    const get = (path, headers) =>
      send(demo.env.SLUICE_SERVER, path, { headers: { Host: host, ...headers } });
    const { headers } = await get(pathname + search, { 'Sec-Fetch-Mode': 'navigate' });
    const Cookie = headers['set-cookie'].map((cookie) => cookie.split(';')[0]).join('; ');
    return (await get(new URL(headers.location, origin).pathname, { Cookie })).text;
  }

  // First, since the link lasts a minute.
  test('come with a link to the app', async () => {
    expect(await visit(/http:\S+ticket=\S+/.exec(demo.stdout)[0])).toContain('<h1>Hello');
  });

  test('are all tried here', () => {
    // The cluster tests have kubectl, and try its lines.
    const tried = [
      /^kubectl /,
      OPEN,
      COPY,
      SYNC,
      EXEC,
      LOGS,
      FORWARD,
      ...ONE_SHOT.map(([, pattern]) => pattern),
    ];
    expect(commands.filter((command) => !tried.some((pattern) => pattern.test(command)))).toEqual([]);
  });

  test.each(ONE_SHOT)('%s', async (_title, pattern, code, output) => {
    const result = await paste(pattern);
    expect([result.code, result.printed()]).toEqual([code, expect.stringMatching(output)]);
  });

  test('open makes a link to the app', async () => {
    const { printed } = await paste(OPEN, (command) => `${command} --print`);
    expect(await visit(printed())).toContain('<h1>Hello');
  });

  test('exec reads the file that sync wrote', async () => {
    await paste(SYNC);
    expect((await paste(EXEC)).printed()).toBe('hi');
  });

  test('cp fetches the file that sync wrote', async () => {
    const folder = scratch();
    await paste(SYNC);
    await paste(COPY, (command) => `cd ${folder} && ${command}`);
    expect(readFileSync(join(folder, 'hello.txt'), 'utf8')).toBe('hi');
  });

  test('logs follows the app’s log', async () => {
    const { printed } = await paste(LOGS, (command) => `${command} &`);
    await expect.poll(printed).toContain('listening');
    const soFar = printed().length;
    await expect.poll(() => printed().slice(soFar)).toContain('tick');
  });

  test('port-forward leads to the app', async () => {
    const port = await freePort();
    const { printed } = await paste(FORWARD, (command) => `${withPorts(command, { 3000: port })} &`);
    await expect.poll(printed).toContain('Forwarding');
    expect(await (await fetch(`http://127.0.0.1:${port}`)).text()).toContain('<h1>');
  });
});

test('Ctrl-C leaves nothing of the demo running', async () => {
  const demo = await startDemo();
  const env = { ...process.env, ...demo.env };
  const agent = Number((await runSluice(['exec', 'demo', '--', 'sh', '-c', 'echo $PPID'], { env })).stdout);
  expect(agent > 0 && isRunning(agent)).toBe(true);

  process.kill(-demo.pid, 'SIGINT');
  expect(await demo.exited).toBe(0);
  expect(() => process.kill(-demo.pid, 0)).toThrow('ESRCH');
  expect(isRunning(agent)).toBe(false);
});

test('the demo makes no request of its own, so its logs start clean', async ({ onTestFinished }) => {
  const demo = await startDemo();
  onTestFinished(() => demo.stop());
  const logs = () => runSluice(['logs', 'demo'], { env: { ...process.env, ...demo.env } });
  await expect.poll(async () => (await logs()).stdout).toContain('listening');
  expect((await logs()).stdout).not.toContain('GET');
  expect(demo.stdout).not.toContain('"status":404');
});

test('the demo gives its workload no port that the kernel hands out', async ({ onTestFinished }) => {
  const demo = await startDemo();
  onTestFinished(() => demo.stop());
  const [, manifests] = /the manifests in (.*)\.$/m.exec(demo.stdout);
  const { ports } = JSON.parse(readFileSync(join(manifests, 'endpoints.json')));
  expect(ports.map(({ port }) => port < 32_768)).toEqual([true, true, true]);
});

test('demos that start together each get their own ports', async ({ onTestFinished }) => {
  const demos = await Promise.all([startDemo(), startDemo()]);
  onTestFinished(() => Promise.all(demos.map((demo) => demo.stop())));
  const call = ({ env }) => runSluice(['call', 'demo', 'proxy/'], { env: { ...process.env, ...env } });
  expect(await Promise.all(demos.map(call))).toMatchObject([{ code: 0 }, { code: 0 }]);
});
