import { randomBytes } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { canSwitchUser } from '../runtime.js';
import { PORTS } from './workloads.js';

const [STDIN, STDOUT, STDERR, STATUS, RESIZE, CLOSE] = [0, 1, 2, 3, 4, 255];
const [V4, V5] = ['v4.channel.k8s.io', 'v5.channel.k8s.io'];

export function execTests({ channels, kubectl, logged, running, wait }) {
  /** `command` is a list of words, or a script. */
  async function open(command, { pod = 'main', protocol = V5, ...options } = {}) {
    await running('main', 'web');
    const query = new URLSearchParams({ container: 'web', stdout: true, stderr: !options.tty, ...options });
    for (const word of Array.isArray(command) ? command : ['sh', '-c', command])
      query.append('command', word);
    const session = await channels(`/pods/${pod}/exec?${query}`, protocol);
    return {
      ...session,
      printed: (text) => wait(() => session.text(STDOUT).includes(text)),
      async result() {
        await session.socket.closed;
        return {
          stdout: session.text(STDOUT),
          stderr: session.text(STDERR),
          status: JSON.parse(session.text(STATUS)),
        };
      },
    };
  }
  const run = async (command, options) => (await open(command, options)).result();
  const output = async (command, options) => (await run(command, options)).stdout;
  const exitCode = ({ status }) => status.details.causes.find(({ reason }) => reason === 'ExitCode').message;

  // The API server translates v5 to SPDY, and passes v4 through.
  describe.each([V5, V4])('over %s', (protocol) => {
    test('keeps stdout and stderr apart', async () => {
      expect(await run('echo out; echo err >&2', { protocol })).toMatchObject({
        stdout: 'out\n',
        stderr: 'err\n',
      });
    });

    test('reports success', async () => {
      expect((await run(['true'], { protocol })).status).toEqual({ metadata: {}, status: 'Success' });
    });

    test('reports an exit code', async () => {
      expect((await run('exit 3', { protocol })).status).toMatchObject({
        status: 'Failure',
        reason: 'NonZeroExitCode',
        details: { causes: [{ reason: 'ExitCode', message: '3' }] },
      });
    });

    test('reports a missing program as an internal error, with an ID', async () => {
      expect((await run(['absent'], { protocol })).status).toMatchObject({
        reason: 'InternalError',
        message: expect.stringMatching(
          /error executing command in container: failed to exec in container: failed to start exec "[0-9a-f]{64}": OCI runtime exec failed: .*exec: "absent": executable file not found in \$PATH/,
        ),
      });
    });

    test('resizes a terminal', async () => {
      const script = 'echo up; until test "$(stty size)" = "31 97"; do sleep 0.1; done; stty size';
      const session = await open(script, { protocol, stdin: true, tty: true });
      await session.printed('up');
      session.send(RESIZE, JSON.stringify({ Width: 97, Height: 31 }));
      expect((await session.result()).stdout).toMatch(/31 97\r\n$/);
    });
  });

  test('says that a missing path is missing', async () => {
    expect((await run(['/absent'])).status.message).toContain(
      'exec: "/absent": stat /absent: no such file or directory',
    );
  });

  test('says that a folder cannot be run', async () => {
    expect((await run(['/shared'])).status.message).toContain('exec: "/shared": permission denied');
  });

  test('reports a signal as an exit code', async () => {
    expect(exitCode(await run('kill -KILL $$'))).toBe('137');
  });

  test('passes any bytes through, until stdin is closed', async () => {
    const bytes = randomBytes(300_000);
    const session = await open(['cat'], { stdin: true });
    session.send(STDIN, bytes);
    session.send(CLOSE, [STDIN]);
    await session.result();
    expect(session.bytes(STDOUT).equals(bytes)).toBe(true);
  });

  test('gives an empty stdin if none is asked for', async () => {
    expect(await output('wc -c')).toBe('0\n');
  });

  test("has the container's variables", async () => {
    expect(await output('echo $COLOR')).toBe('green\n');
  });

  test("has the container's working directory", async () => {
    expect(await output(['pwd'])).toBe('/shared\n');
  });

  test.runIf(canSwitchUser())("has the container's user and group", async () => {
    expect(await output('id -u; id -g')).toBe('1000\n2000\n');
  });

  test("sees the container's processes", async () => {
    await logged('main', 'web', 'one');
    expect(await output(['cat', '/proc/1/cmdline'])).toContain('echo one');
  });

  test("has the Pod's host name", async () => {
    expect(await output(['hostname'])).toBe('main\n');
  });

  test("reaches another container's port on loopback", async () => {
    await logged('main', 'servers', 'serving');
    expect(await output(String.raw`printf 'GET / HTTP/1.0\r\n\r\n' | nc 127.0.0.1 ${PORTS.http}`)).toMatch(
      /hello\n$/,
    );
  });

  test('a terminal carries stderr on stdout', async () => {
    expect(await output('echo err >&2', { tty: true })).toBe('err\r\n');
  });

  test('a shell in a terminal reports its exit code', async () => {
    const session = await open(['sh'], { stdin: true, tty: true });
    await session.printed('/shared');
    session.send(STDIN, 'exit 7\n');
    expect(exitCode(await session.result())).toBe('7');
  });

  test('Ctrl-C in a terminal interrupts the command', async () => {
    const session = await open('echo up; exec sleep 1000', { stdin: true, tty: true });
    await session.printed('up');
    session.send(STDIN, '\x03');
    expect(exitCode(await session.result())).toBe('130');
  });

  test.each([false, true])('a command goes on when its connection is cut (tty: %s)', async (tty) => {
    const file = `/shared/cut-${tty}`;
    const script = `echo up; until test -e ${file}; do sleep 0.1; done; echo alive >${file}.answer`;
    const session = await open(script, { tty });
    await session.printed('up');
    session.socket.terminate();
    const ask = `sleep 0.5; touch ${file}; until test -s ${file}.answer; do sleep 0.1; done; cat ${file}.answer`;
    expect(await output(ask)).toBe('alive\n');
  });

  test('fails in a container that is not running', async () => {
    await running('initializing', 'setup');
    const { status } = await run(['true'], { pod: 'initializing', container: 'app' });
    expect(status.message).toContain('unable to upgrade connection: container not found ("app")');
  });

  test('works with kubectl', async () => {
    await running('main', 'web');
    expect(
      await kubectl(['exec', '-i', 'main', '-c', 'web', '--', 'tr', 'a-z', 'A-Z'], { input: 'hi' }),
    ).toBe('HI');
  });
}
