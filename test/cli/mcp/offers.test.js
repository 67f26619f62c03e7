import { beforeAll, describe, expect, test } from 'vitest';
import { startAgent } from '../../support/agent/agent.js';
import { FILES_RULES } from '../../support/agent/files.js';
import { controlToken } from '../../support/gateway/manifests.js';
import { expectCommandError } from '../../support/gateway/refusals.js';
import { startScriptedPods } from '../../support/gateway/scripted-pods.js';
import { makeToken, tokenSettings } from '../../support/gateway/tokens.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { as, failed, mcpForTest, sandboxTemplate, useMcp } from '../../support/mcp.js';

const LONG = ['start_command', 'read_command', 'stop_command', 'list_commands'];
const FILES = ['read_file', 'list_files', 'write_file', 'edit_file'];
const ALL = ['run_command', ...LONG, ...FILES, 'read_log', 'call_app'];

const world = useFilesWorld({ tokens: tokenSettings() }, FILES_RULES);
let app;
beforeAll(async () => {
  const twins = sandboxTemplate('twins');
  twins.spec.dataPlane.components.other = { endpoints: twins.spec.dataPlane.components.main.endpoints };
  await world.apply([sandboxTemplate(), twins]);
  app = await world.addAgent(['sleep', '600'], { template: 'sandbox' });
});
const namesFor = async (args, user) => (await mcpForTest(args, as(world, user))).names();

test('an owner gets every tool, also in the newest protocol', async () => {
  const mcp = await mcpForTest([app.name], as(world), {
    versionNegotiation: { mode: { pin: '2026-07-28' } },
  });
  expect(await mcp.names()).toEqual(ALL);
});

describe('a caller who may only read', () => {
  test('gets no tool that changes anything', async () => {
    const tools = await (await mcpForTest([app.name], as(world, 'fileReader'))).tools();
    expect(tools.map(({ name, annotations }) => [name, annotations.readOnlyHint])).toEqual(
      ['read_file', 'list_files', 'read_log', 'call_app'].map((name) => [name, true]),
    );
  });

  test('is told why each tool is missing', async () => {
    const { client } = await mcpForTest([app.name], as(world, 'reader'));
    expect(client.getInstructions()).toMatch(/No tool can run commands: .*cannot create instances\/exec/);
  });
});

test('a caller who may write files but not read them gets no tool that reads one', async () => {
  expect(await namesFor([app.name], 'fileWriter')).toEqual(['write_file', 'read_log', 'call_app']);
});

test("a token's verbs narrow the tools", async () => {
  const { id } = await makeToken(world, { name: app.name, verbs: ['log', 'files'] });
  expect(await namesFor([app.name], id)).toEqual([...FILES, 'read_log']);
});

test('with no tool to offer, it is an error that says why', async () => {
  const { token } = await makeToken(world, { name: app.name, verbs: ['status'] });
  expectCommandError(await world.sluice('mcp', app.name, '--token', token), /no tool.*only for status/);
});

test('a workload that is not ready at the start keeps its tools', async () => {
  const { name } = await world.add({ template: 'sandbox', backends: [], status: { phase: 'Pending' } });
  const mcp = await mcpForTest([name], as(world));
  expect(await mcp.names()).toEqual(ALL);
});

describe('with several components', () => {
  let name;
  beforeAll(async () => {
    ({ name } = await world.add({ template: 'twins', backends: [app.workload] }));
  });

  test('it asks for -c', async () => {
    expectCommandError(await world.sluice('mcp', name), /choose one with -c: main, other/);
  });

  test("-c gives that component's tools, and the instance's app", async () => {
    expect(await namesFor([app.name, '-c', 'main'])).toEqual(ALL);
  });

  test("-c gives no other component's tools", async () => {
    expect(await namesFor([name, '-c', 'other'])).toEqual([...FILES, 'read_log', 'call_app']);
  });

  test('a -c that names none is an error', async () => {
    expectCommandError(
      await world.sluice('mcp', name, '-c', 'mian'),
      /no component "mian"; it has main, other/,
    );
  });
});

describe("with an agent like Faros', which has only bounded exec", () => {
  let answer;
  const mcp = useMcp(world, async () => {
    const { name, workload } = await world.add({ template: 'sandbox' });
    workload.handleUpgrade = (_, socket) => socket.end('HTTP/1.1 405 No\r\nContent-Length: 0\r\n\r\n');
    workload.handle = ({ url }, response) => {
      if (url === '/exec') response.end(JSON.stringify(answer));
      else if (url.startsWith('/logs')) response.end(`${'line\n'.repeat(10_000)}last\n`);
      else response.writeHead(404).end('404 page not found\n');
    };
    return name;
  });
  const run = () => mcp.call('run_command', { command: 'make' });

  test('it offers the tools that can work', async () => {
    expect(await mcp.names()).toEqual(['run_command', 'read_log', 'call_app']);
  });

  test('it says what the agent lacks', () => {
    expect(mcp.client.getInstructions()).toMatch(/agent keeps no commands.*\n.*agent serves no files/);
  });

  test('a command runs', async () => {
    answer = { state: 'failed', exitCode: 2, stdout: 'out\n', stderr: 'err\n' };
    expect(await run()).toEqual({ head: 'Exit code 2.', body: 'out\nerr\n', isError: false });
  });

  test('a failure with exit code 0 does not pass for success', async () => {
    answer = { state: 'failed', exitCode: 0 };
    expect((await run()).head).toMatch(/^Failed/);
  });

  test('output whose end the agent dropped does not pass for the end', async () => {
    answer = { state: 'succeeded', exitCode: 0, stdout: 'start', truncated: true };
    expect((await run()).head).toMatch(/NOT the output's end/);
  });

  test('a whole log is cut to its end', async () => {
    expect(await mcp.call('read_log')).toMatchObject({
      head: expect.stringContaining(`first ${50_005 - 32_768} bytes were cut`),
      body: expect.stringMatching(/last\n$/),
    });
  });
});

describe('with no agent', () => {
  async function connect() {
    const gateway = await startScriptedPods();
    return { gateway, mcp: await mcpForTest(['deploy/shop'], { url: gateway.url, token: 'token' }) };
  }

  test('it offers what Pods can do', async () => {
    expect(await (await connect()).mcp.names()).toEqual(['run_command', 'read_log', 'call_app']);
  });

  test('a command that times out is said to go on', async () => {
    const { gateway, mcp } = await connect();
    gateway.onSocket = () => {};
    const { head } = await mcp.call('run_command', { command: 'make', timeoutSeconds: 1 });
    expect(head).toMatch(/^Timed out.*\n.*may still be running/);
  });

  test('workdir is an error', async () => {
    const result = await (await connect()).mcp.call('run_command', { command: 'make', workdir: 'sub' });
    expect(result).toMatchObject(failed(/needs the agent/));
  });
});

test('an agent that works in / gets no tools for files, and the reason is given', async () => {
  const agent = world.own(
    await startAgent(['sleep', '600'], {
      host: world.host,
      token: controlToken('in-root'),
      moreFlags: ['--workdir', '/'],
    }),
  );
  const { name } = await world.add({ name: 'in-root', template: 'sandbox', backends: [agent] });
  const { client } = await mcpForTest([name], as(world));
  expect(client.getInstructions()).toMatch(/No tool can read files: the working directory is \//);
});
