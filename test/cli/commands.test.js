// Detached commands, with the command line and the client.
import { buffer } from 'node:stream/consumers';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { Client } from '../../dist/index.js';
import { RESUMABLE_PROTOCOL, toHeader } from '../../dist/protocol/resumable.js';
import { startAgent } from '../support/agent/agent.js';
import { execIn } from '../support/agent/exec.js';
import { controlToken } from '../support/gateway/manifests.js';
import { expectCommandError, expectRefusal } from '../support/gateway/refusals.js';
import { SUCCESS, shellTemplate, V5 } from '../support/gateway/sessions.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { isRunning, startSluice, until } from '../support/processes.js';

const world = useFilesWorld();
const { exec, scripted } = execIn(world);
const KEPT = 4 * 1024 * 1024;
let app;
let client;
beforeAll(async () => {
  await world.apply([shellTemplate()]);
  app = await world.addAgent(['true'], { template: 'shell' });
  client = new Client({ server: world.gateway.url, token: world.tokens.owner });
});

const start = async (script, options, ref = app.ref) =>
  (await client.startCommand(ref, ['sh', '-c', script], options)).id;
const finished = (id) => client.readOutput(app.ref, id, { waitSeconds: 20 });
const printed = (id) => until(async () => `${(await client.readOutput(app.ref, id)).output}`);
const infoOf = async (id) => (await client.listCommands(app.ref)).find((each) => each.id === id);

test('--detach prints only an id, and the command gets --env', async () => {
  const flags = ['--detach', '--env', 'A=1=2', '--env', 'B='];
  const { code, stdout, stderr } = await world.sluice('exec', app.name, ...flags, '--', 'printenv', 'A', 'B');
  expect([code, stdout, stderr]).toEqual([0, expect.stringMatching(/^[0-9a-f]{12}\n$/), '']);
  expect(`${(await finished(stdout.trim())).output}`).toBe('1=2\n\n');
});

test('--env works without --detach too', async () => {
  expect((await world.sluice('exec', app.name, '--env', 'A=é b', '--', 'printenv', 'A')).stdout).toBe(
    'é b\n',
  );
});

test('ps -o json gives each command’s id, argv, state and exit code', async () => {
  const [failed, running] = [await start('exit 3'), await start('sleep 100')];
  await finished(failed);
  expect(JSON.parse((await world.sluice('ps', app.name, '-o', 'json')).stdout).slice(-2)).toMatchObject([
    { id: failed, argv: ['sh', '-c', 'exit 3'], state: 'failed', exitCode: 3 },
    { id: running, state: 'running' },
  ]);
});

test('ps shows an argument’s control characters as text', async () => {
  const id = await start('true \x1b[2J');
  expect((await world.sluice('ps', app.name)).stdout).toMatch(
    new RegExp(`${id} .* sh -c "true \\\\u001b\\[2J"\n`),
  );
});

describe('attach', () => {
  test('prints what is kept, follows, and exits with the command’s code', async () => {
    const id = await start('echo early; echo oops >&2; read -r line; echo "$line"; exit 6', { stdin: true });
    const attach = startSluice(['attach', app.name, id, '-i'], world.env());
    await attach.waitFor(/early/);
    attach.child.stdin.end('late\n');
    expect([await attach.exited, attach.stdout, attach.stderr]).toEqual([6, 'early\nlate\n', 'oops\n']);
  });

  test('gives the last 4 MiB of a long output, and counts the rest', async () => {
    const id = await start('head -c 10000000 /dev/zero; echo end');
    await finished(id);
    const { stdout, stderr } = await world.sluice('attach', app.name, id);
    expect([stdout.length, stdout.slice(-4)]).toEqual([KEPT, 'end\n']);
    expect(stderr).toBe(`warning: ${10_000_004 - KEPT} bytes of output are no longer kept\n`);
  });

  test('loses nothing of a command that prints faster than it reads', async () => {
    const command = await client.attach(
      app.ref,
      await start('read -r _; head -c 50000000 /dev/zero', { stdin: true }),
    );
    command.stdin.write('\n');
    expect((await buffer(command.stdout)).length).toBe(50_000_000);
  });

  test('serves two callers at once', async () => {
    const id = await start('read -r line; echo "$line"', { stdin: true });
    const both = [await client.attach(app.ref, id), await client.attach(app.ref, id)];
    both[1].stdin.write('hello\n');
    expect((await Promise.all(both.map(({ stdout }) => buffer(stdout)))).map(String)).toEqual([
      'hello\n',
      'hello\n',
    ]);
  });

  test('leaves the command running on Ctrl-C', async () => {
    const id = await start('echo ready; sleep 100');
    const attach = startSluice(['attach', app.name, id], world.env());
    await attach.waitFor(/ready/);
    expect(await attach.stop('SIGINT')).toBe(130);
    expect((await client.readOutput(app.ref, id, { waitSeconds: 0.3 })).command.state).toBe('running');
  });
});

describe('kill', () => {
  test('ends the command and what it started', async () => {
    const id = await start('sleep 100 & echo $!; wait');
    const pid = Number(await printed(id));
    expect(await world.sluice('kill', app.name, id)).toEqual({ code: 0, stdout: '', stderr: '' });
    expect([(await infoOf(id)).state, isRunning(pid)]).toEqual(['canceled', false]);
  });

  test('lets it clean up first, and it then does not look like a success', async () => {
    const id = await start('trap "echo clean; exit 0" TERM; echo ready; sleep 100 & wait');
    await printed(id);
    await client.killCommand(app.ref, id);
    expect(await world.sluice('attach', app.name, id)).toMatchObject({ code: 143, stdout: 'ready\nclean\n' });
  });

  test('ends one that ignores SIGTERM', async () => {
    const id = await start('trap "" TERM; echo ready; sleep 100');
    await printed(id);
    expect(await client.killCommand(app.ref, id)).toMatchObject({ state: 'canceled', exitCode: 137 });
  });
});

test.each([
  ['attach', '0123456789ab', /you have no command "0123456789ab"/],
  ['kill', '0123456789ab', /you have no command/],
  ['kill', 'build', /"build" is no command's id/],
])('%s %s is an error', async (verb, id, cause) => {
  expectCommandError(await world.sluice(verb, app.name, id), cause);
});

test('a working directory that is not there is the caller’s mistake', async () => {
  await expect(client.spawn(app.ref, ['true'], { workdir: 'none' })).rejects.toMatchObject({ status: 400 });
});

test('a signal from the client reaches the command', async () => {
  const command = await client.spawn(app.ref, ['sleep', '100']);
  command.kill('SIGUSR1');
  expect(await command.exited).toBe(138);
});

test('readOutput gives the end of both streams, in order, and counts what it left out', async () => {
  const id = await start('echo one; sleep 0.05; echo two >&2; sleep 0.05; echo three');
  const { output, missedBytes, next } = await client.readOutput(app.ref, id, {
    from: 2,
    maxBytes: 10,
    waitSeconds: 20,
  });
  expect([`${output}`, missedBytes, next]).toEqual(['two\nthree\n', 2, 14]);
});

test('a detach that is sent twice with one key starts one command', async () => {
  const send = (argv) => exec(app, { action: 'detach', argv }, { headers: { 'Idempotency-Key': 'once' } });
  const [first, second] = [await send(['echo', 'once']), await send(['echo', 'once'])];
  const started = (await client.listCommands(app.ref)).filter(({ argv }) => argv[1] === 'once');
  expect([started.length, second.json.command.id]).toEqual([1, first.json.command.id]);
  expectRefusal(await send(['echo', 'twice']), 409, 'relay', /another command/);
});

test('a command leaves one start and one finish, though no one asks after it', async () => {
  const id = await start('exit 4');
  const records = () => world.gateway.logs().filter(({ command }) => command === id);
  await expect.poll(records, { timeout: 10_000 }).toMatchObject([
    { event: 'start', user: 'owner', argv: ['sh'] },
    { event: 'finish', state: 'failed', exitCode: 4 },
  ]);
});

test('a detach is recorded again if its agent has forgotten it, and runs it again', async () => {
  const startedAt = new Date().toISOString();
  const forgetful = await scripted(
    ({ request, terms }, response) => {
      const state = request.action === 'detach' ? 'running' : 'canceled';
      response.end(
        JSON.stringify({
          commands: [{ id: terms?.id ?? request.id, argv: [], state, tty: false, startedAt }],
        }),
      );
    },
    { template: 'shell' },
  );
  const send = () =>
    exec(forgetful, { action: 'detach', argv: ['true'] }, { headers: { 'Idempotency-Key': 'k' } });
  await exec(forgetful, { action: 'kill', id: (await send()).json.command.id });
  await send();
  const events = () =>
    world.gateway
      .logs()
      .flatMap(({ event, instance }) => (event && instance === forgetful.name ? event : []));
  await expect.poll(() => events().slice(0, 3)).toEqual(['start', 'finish', 'start']);
});

test('a command that is killed while its starter is attached leaves one finish', async () => {
  const command = await client.spawn(app.ref, ['sleep', '100']);
  await client.killCommand(app.ref, command.id);
  const records = () =>
    world.gateway.logs().filter(({ msg, command: id }) => msg === 'exec' && id === command.id);
  await until(() => records().some(({ event, argv }) => event === 'finish' && argv));
  expect(records().map(({ event }) => event)).toEqual(['start', 'finish']);
});

test('--detach cannot lift the bounds of a component that has no interactive exec', async () => {
  const bounded = await world.addAgent(['true']);
  expectCommandError(
    await world.sluice('exec', bounded.name, '--detach', '--', 'true'),
    /sluice.dev\/interactive/,
  );
});

test('with several replicas, a command is found in whichever has it', async () => {
  const options = { token: controlToken('pair') };
  const backends = (await Promise.all([1, 2].map(() => startAgent(['true'], options)))).map(world.own);
  const pair = await world.add({ name: 'pair', backends, template: 'shell' });
  const [, newest] = (await client.describe(pair.ref)).components.main.replicas;
  const id = await start('echo there', {}, { name: 'pair', replica: newest });
  expect((await client.listCommands(pair.ref)).map((each) => each.id)).toEqual([id]);
  expect((await world.sluice('attach', 'pair', id)).stdout).toBe('there\n');
});

describe('an agent that keeps no commands', () => {
  /** As Sluice's first agent does, it speaks only Kubernetes' protocol, and has no other route. */
  async function addOlder() {
    const older = await world.add({ template: 'shell' });
    const server = new WebSocketServer({ noServer: true, handleProtocols: () => V5 });
    onTestFinished(() => server.close());
    older.started = 0;
    older.workload.handle = (_request, response) => response.writeHead(404).end();
    older.workload.handleUpgrade = (request, socket, head) => {
      const body = JSON.stringify({ message: `offer the subprotocol ${V5}` });
      if (!request.headers['sec-websocket-protocol'].includes(V5))
        return socket.end(`HTTP/1.1 400 No\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
      older.started++;
      server.handleUpgrade(request, socket, head, (agent) => {
        for (const message of ['\x01ran\n', `\x03${SUCCESS}`]) agent.send(Buffer.from(message));
      });
    };
    return older;
  }

  test('is not made to run a command by a call that claims to attach', async () => {
    const older = await addOlder();
    const headers = { 'Sluice-Command': toHeader({ key: 'k', id: '0123456789ab' }) };
    const opening = world.openWebSocket(older.at('/components/main/exec?command=sh'), {
      protocols: [V5, RESUMABLE_PROTOCOL],
      headers,
    });
    await expect(opening).rejects.toThrow(/501/);
    expect(older.started).toBe(0);
  });

  test('still runs one', async () => {
    expect(await world.sluice('exec', (await addOlder()).name, '--', 'true')).toEqual({
      code: 0,
      stdout: 'ran\n',
      stderr: '',
    });
  });

  test.each([
    ['exec --detach -- true'],
    ['exec --env A=1 -- true'],
    ['ps'],
    ['attach 0123456789ab'],
    ['kill 0123456789ab'],
  ])('starts nothing for %s, and the message says what it lacks', async (line) => {
    const older = await addOlder();
    const [verb, ...rest] = line.split(' ');
    expectCommandError(
      await world.sluice(verb, older.name, ...rest),
      /keeps no commands.*newer Sluice agent/,
    );
    expect(older.started).toBe(0);
  });
});
