import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { execIn } from '../../support/agent/exec.js';
import { RULES } from '../../support/gateway/manifests.js';
import {
  LINKS,
  makeLink,
  previewSettings,
  previewTemplate,
  signIn,
  visit,
} from '../../support/gateway/previews.js';
import { podPath, sessionsIn, shellTemplate, VIEW } from '../../support/gateway/sessions.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { addStreamingApp } from '../../support/net/streams.js';
import { isRunning, scratch, until, write } from '../../support/processes.js';

const folder = scratch();
const setList = (text) => write(folder, 'block.yaml', text);
const ALL = [{ resources: ['*'], verbs: ['get', 'list', 'watch', 'create'] }];
const world = useFilesWorld(
  { block: { file: setList('') }, previews: previewSettings({ maxShareSeconds: 600 }), recheckSeconds: 1 },
  { ...RULES, owner: ALL, alice: ALL, leaver: ALL },
);
const { open } = sessionsIn(world);
const { exec } = execIn(world);
const as = (user) => ({ token: world.tokens[user] });
const BLOCKED = 'the user "alice" is blocked';

/** A command that runs until it is ended, and the means to learn its process. */
function sleeper() {
  const file = join(scratch(), 'pid');
  const argv = ['sh', '-c', `echo $$ > ${file}; exec sleep 100`];
  const query = new URLSearchParams(argv.map((argument) => ['command', argument]));
  return { argv, query, pid: () => until(() => existsSync(file) && Number(readFileSync(file, 'utf8'))) };
}

async function startCommand(app, options) {
  const { argv, pid } = sleeper();
  await exec(app, { action: 'start', argv }, { ...options, headers: { 'Idempotency-Key': 'key' } });
  return pid();
}

beforeAll(() => world.apply([previewTemplate(), shellTemplate()]));

describe('a blocked user', () => {
  let app;
  let shellApp;
  let boundedApp;
  let alice;
  let owner;

  async function openEverything(user) {
    const [inShell, inPod] = [sleeper(), sleeper()];
    const link = await makeLink(world, { name: app.name }, as(user));
    const session = await signIn(world.gateway, link);
    const sockets = {
      shell: await open(shellApp.at(`/components/main/exec?${inShell.query}&stdin=true`), as(user)),
      podExec: await open(podPath(boundedApp, `/exec?${inPod.query}`), as(user)),
      forward: await world.openWebSocket(app.at('/portforward'), as(user)),
      preview: await session.openWebSocket(),
    };
    const watch = await world.open(`${VIEW}/api/v1/namespaces/default/pods?watch=true`, as(user));
    const pids = [await inShell.pid(), await inPod.pid(), await startCommand(boundedApp, as(user))];
    const shareLink = await makeLink(world, { name: app.name, shareSeconds: 600 }, as(user));
    const share = await signIn(world.gateway, shareLink);
    watch.resume();
    const stillOpen = () => [
      ...Object.keys(sockets).filter((name) => sockets[name].readyState === sockets[name].OPEN),
      ...(watch.closed ? [] : ['watch']),
      ...pids.filter(isRunning).map(() => 'process'),
    ];
    return { ...sockets, link, session, share, stillOpen };
  }

  beforeAll(async () => {
    [app, shellApp, boundedApp] = await Promise.all([
      addStreamingApp(world),
      world.addAgent(['sleep', '100'], { template: 'shell' }),
      world.addAgent(['sleep', '100']),
    ]);
    [alice, owner] = await Promise.all(['alice', 'owner'].map(openEverything));
    // So that its plan is cached.
    await world.send(app.at('/api'), as('alice'));
    setList('users: [alice]\n');
    await until(() => alice.stillOpen().length === 0).catch(() => {});
  });

  test('loses their shell, forward, preview socket, watch and processes', () => {
    expect(alice.stillOpen()).toEqual([]);
  });

  test('takes nothing of another user’s with them', async () => {
    for (const socket of [owner.forward, owner.preview]) socket.send(Buffer.from('here'));
    await until(() => [owner.forward, owner.preview].every(({ messages }) => messages.join() === 'here'));
    expect(owner.stillOpen()).toHaveLength(8);
  });

  test('is told in their shell why it ended', async () => {
    expect(await alice.shell.status()).toMatchObject({ status: 'Failure', message: BLOCKED });
  });

  test('leaves a record of each cancelled command', async () => {
    const finishes = () => world.gateway.logs().filter(({ event }) => event === 'finish');
    await until(() => finishes().length >= 3);
    expect(finishes()).toMatchObject(Array(3).fill({ user: 'alice', state: 'canceled' }));
  });

  test.each([
    ['a verb whose plan is cached', () => world.send(app.at('/api'), as('alice'))],
    ['the index', () => world.send(app.at(''), as('alice'))],
    ['a Pod', () => world.send(podPath(app, ''), as('alice'))],
    ['a list of Pods', () => world.send(`${VIEW}/api/v1/pods`, as('alice'))],
    ['a watch of Pods', () => world.send(`${VIEW}/api/v1/pods?watch=true`, as('alice'))],
    [
      'a new link',
      () => world.send(LINKS, { method: 'POST', body: { spec: { name: app.name } }, ...as('alice') }),
    ],
    ['an earlier link', () => visit(world.gateway, alice.link.url)],
    ['a preview’s session', () => alice.session.send()],
  ])('is refused %s', async (_name, call) => {
    expect(await call()).toMatchObject({ status: 403, json: { message: BLOCKED } });
  });

  test('has their share link refused, and is not named to its visitor', async () => {
    const message = 'this share link no longer works, or does not allow that';
    expect(await alice.share.send()).toMatchObject({ status: 403, json: { message } });
  });

  test('may call again once the file is emptied', async () => {
    setList('');
    await expect.poll(async () => (await world.send(app.at('/api'), as('alice'))).status).toBe(200);
  });
});

describe('a blocked object', () => {
  const annotate = (app, reason) => {
    app.objects[0].metadata.annotations = { 'sluice.dev/blocked': reason };
    return world.apply(app.objects);
  };
  let app;
  let pid;
  let socket;
  let slowCall;

  beforeAll(async () => {
    let agentApp;
    [app, agentApp] = await Promise.all([world.add(), world.addAgent(['sleep', '100'])]);
    app.workload.handle = () => {};
    slowCall = world.send(app.at('/api'));
    socket = await world.openWebSocket(app.at('/proxy'));
    pid = await startCommand(agentApp);
    await Promise.all([app, agentApp].map((each) => annotate(each, 'under review')));
  });

  test('refuses a call with the reason', async () => {
    const message = 'this object is blocked: under review';
    expect(await world.send(app.at('/status'))).toMatchObject({ status: 403, json: { message } });
  });

  test('does not give the reason to someone who may not get it', async () => {
    expect((await world.send(app.at('/status'), as('nobody'))).text).not.toContain('under review');
  });

  test('ends a stream', () => expect(socket.closed).resolves.toBeDefined());

  test('ends a call that awaits its answer', async () => expect((await slowCall).status).toBe(403));

  test('cancels a command', () => expect.poll(() => isRunning(pid)).toBe(false));

  test('cancels a command whose caller has lost their token', async () => {
    const other = await world.addAgent(['sleep', '100']);
    const command = await startCommand(other, as('leaver'));
    write(world.folder, 'leaver.token', 'no-longer-the-same-token');
    await until(async () => (await world.send(other.at(''), as('leaver'))).status === 401);
    await annotate(other, 'under review');
    await expect.poll(() => isRunning(command)).toBe(false);
  });

  test.each([
    ['no reason', '', 'no reason is given'],
    ['a long reason', `${'x'.repeat(199)}😀 and more`, 'x'.repeat(199)],
    ['control characters', 'a\r\n\u001b[2Jb\u202ec', 'a [2Jb c'],
  ])('with %s gives one short line', async (_name, reason, shown) => {
    await annotate(app, reason);
    expect((await world.send(app.at('/status'))).json.message).toBe(`this object is blocked: ${shown}`);
  });
});
