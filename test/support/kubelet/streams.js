// The port on which an API server asks a kubelet for `exec` and `port-forward`. It speaks SPDY, as a kubelet does.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { PassThrough } from 'node:stream';
import { SpdyReader } from '../../../dist/features/tunnel/kubectl/spdy/reader.js';
import { SpdyWriter } from '../../../dist/features/tunnel/kubectl/spdy/writer.js';
import { certificate } from '../net/certificates.js';

const EXEC_STREAMS = ['error', 'stdin', 'stdout', 'stderr'];

/** Serves every Pod of the Node that it gives. Commands run on this machine, and ports are those of `host`. */
export async function startKubeletStreams(host) {
  const sockets = new Set();
  const server = createServer(certificate('kubelet')).on('upgrade', ({ url }, socket) => {
    sockets.add(socket.on('error', () => {}));
    const { pathname, searchParams } = new URL(url, 'https://kubelet');
    const isExec = pathname.startsWith('/exec/');
    const protocol = isExec ? 'v4.channel.k8s.io' : 'portforward.k8s.io';
    const headers = `Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: ${protocol}`;
    socket.write(`HTTP/1.1 101 Switching Protocols\r\n${headers}\r\n\r\n`);
    acceptStreams(socket, isExec ? exec(searchParams.getAll('command'), socket) : forward(host));
  });
  await once(server.listen(0, host), 'listening');
  const status = {
    addresses: [{ type: 'InternalIP', address: host }],
    daemonEndpoints: { kubeletEndpoint: { Port: server.address().port } },
  };
  return {
    node: { apiVersion: 'v1', kind: 'Node', metadata: { name: 'streams' }, status },
    async stop() {
      for (const socket of sockets) socket.destroy();
      await once(server.close(), 'close');
    },
  };
}

/** `onStream(headers, output)` may give a Writable, for what the client sends on that stream. */
function acceptStreams(socket, onStream) {
  const writer = new SpdyWriter((bytes) => socket.write(Buffer.from(bytes)));
  const inputs = new Map();
  const reader = new SpdyReader({
    onStream(id, headers) {
      writer.accept(id);
      const output = { write: (bytes) => writer.data(id, bytes), end: () => writer.end(id) };
      inputs.set(id, onStream(headers, output));
    },
    onData: (id, bytes) => inputs.get(id)?.write(Buffer.from(bytes)),
    onEnd: (id) => inputs.get(id)?.end(),
    onReset: (id) => inputs.get(id)?.destroy(),
    onPing: (id) => writer.ping(id),
    onFrame() {},
  });
  socket.on('data', (chunk) => reader.push(chunk)).on('end', () => socket.end());
  socket.on('close', () => {
    for (const input of inputs.values()) input?.destroy();
  });
}

/** Only for `kubectl exec -i`, which opens all four streams. */
function exec([command, ...args], socket) {
  const stdin = new PassThrough();
  const outputs = {};

  async function run() {
    const child = spawn(command, args);
    socket.on('close', () => child.kill());
    stdin.pipe(child.stdin).on('error', () => {});
    for (const name of ['stdout', 'stderr']) child[name].on('data', outputs[name].write);
    const [code] = await once(child, 'close');
    const details = { causes: [{ reason: 'ExitCode', message: String(code) }] };
    const status = code ? { status: 'Failure', reason: 'NonZeroExitCode', details } : { status: 'Success' };
    outputs.error.write(Buffer.from(JSON.stringify(status)));
    for (const output of Object.values(outputs)) output.end();
  }

  return (headers, output) => {
    const type = headers.get('streamtype');
    outputs[type] = output;
    if (EXEC_STREAMS.every((name) => outputs[name])) void run();
    return type === 'stdin' ? stdin : undefined;
  };
}

function forward(host) {
  return (headers, output) => {
    if (headers.get('streamtype') === 'error') return void output.end();
    const connection = connect(Number(headers.get('port')), host).on('error', () => {});
    return connection.on('data', output.write).on('close', output.end);
  };
}
