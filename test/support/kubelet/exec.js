// `exec`, as a kubelet and containerd serve it together.
import { acceptSpdy, acceptWebSocket, endChannel, isWebSocket, V4 } from './channels.js';
import { newId } from './runtime.js';

/** In the order of their WebSocket channels. */
const STREAMS = ['stdin', 'stdout', 'stderr', 'error', 'resize'];

export async function serveExec(request, query, container) {
  const has = (name) => query.get(name) === '1';
  const tty = has('tty');
  const isWanted = {
    stdin: has('input'),
    stdout: has('output'),
    stderr: has('error') && !tty,
    error: true,
    resize: tty,
  };
  const names = STREAMS.filter((name) => isWanted[name]);
  const { streams, close } = await (isWebSocket(request) ? overWebSocket : overSpdy)(request, names);
  const status = await execute(container, query.getAll('command'), streams);
  streams.error.write(JSON.stringify({ metadata: {}, ...status }));
  await Promise.all(Object.values(streams).map(endChannel));
  // The client's goodbye is behind whatever the command did not read.
  streams.stdin?.unpipe().resume();
  close();
}

async function overWebSocket(request, names) {
  const { channels, close } = await acceptWebSocket(request, STREAMS.length);
  const streams = Object.fromEntries(names.map((name) => [name, channels[STREAMS.indexOf(name)]]));
  // An empty message says that the connection is up.
  (streams.stdout ?? streams.stderr ?? streams.error).write(Buffer.alloc(0));
  return { streams, close };
}

function overSpdy({ socket }, names) {
  const streams = {};
  return new Promise((resolve) =>
    acceptSpdy(socket, V4, (headers, channel) => {
      streams[headers.get('streamtype')] = channel;
      if (names.every((name) => streams[name])) resolve({ streams, close: () => socket.end() });
    }),
  );
}

/** Gives the Status of the command's end. A cut connection closes its input, and does nothing else to it. */
async function execute(container, argv, { stdin, stdout, stderr, resize }) {
  let command;
  try {
    command = container.exec(argv, { tty: Boolean(resize) });
  } catch (error) {
    const cause = `error executing command in container: failed to exec in container: failed to start exec "${newId()}": OCI runtime exec failed: exec failed: ${error.message}`;
    const message = `Internal error occurred: ${cause}`;
    const details = { causes: [{ message: cause }] };
    return { status: 'Failure', message, reason: 'InternalError', details, code: 500 };
  }
  command.stdin.on('error', () => stdin?.resume());
  if (stdin) stdin.pipe(command.stdin);
  else command.stdin.end();
  for (const [source, target] of [
    [command.stdout, stdout],
    [command.stderr, stderr],
  ]) {
    if (target) source?.pipe(target, { end: false });
    else source?.resume();
  }
  if (resize) followSizes(resize, command);

  const code = await command.exited;
  if (code === 0) return { status: 'Success' };
  return {
    status: 'Failure',
    message: `command terminated with non-zero exit code: error executing command [${argv.join(' ')}], exit code ${code}`,
    reason: 'NonZeroExitCode',
    details: { causes: [{ reason: 'ExitCode', message: String(code) }] },
  };
}

/** Sizes are JSON objects, one after another, with or without a line break between them. */
function followSizes(channel, command) {
  let text = '';
  channel.on('data', (bytes) => {
    const sizes = (text + bytes).split(/(?<=\})/);
    text = sizes.at(-1).endsWith('}') ? '' : sizes.pop();
    for (const size of sizes) {
      const numberAt = (name) => Number(new RegExp(`"${name}": *(\\d+)`, 'i').exec(size)?.[1]);
      if (numberAt('width') && numberAt('height')) command.resize(numberAt('width'), numberAt('height'));
    }
  });
}
