// `portForward`, as a kubelet and containerd serve it together.
import { finished } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { acceptSpdy, acceptWebSocket, endChannel, isWebSocket } from './channels.js';

/** When one direction has ended, containerd gives the other this long. It passes on no half-close. */
const LINGER_MS = 1000;

export const servePortForward = (request, query, sandbox) =>
  isWebSocket(request) ? overWebSocket(request, query, sandbox) : overSpdy(request, sandbox);

/** Each port has a channel for data and one for an error. Both begin with the port's number. */
async function overWebSocket(request, query, sandbox) {
  const ports = query.getAll('port').flatMap((list) => list.split(',').map(Number));
  const { channels, close } = await acceptWebSocket(request, 2 * ports.length);
  await Promise.all(
    ports.map((port, index) => {
      const [data, error] = channels.slice(2 * index);
      for (const channel of [data, error]) channel.write(Buffer.of(port & 0xff, port >> 8));
      return forward(sandbox, port, { data, error });
    }),
  );
  close();
}

function overSpdy({ socket }, sandbox) {
  const pairs = {};
  acceptSpdy(socket, 'portforward.k8s.io', (headers, channel) => {
    const id = headers.get('requestid');
    pairs[id] = { ...pairs[id], [headers.get('streamtype')]: channel };
    if (pairs[id].data && pairs[id].error) void forward(sandbox, Number(headers.get('port')), pairs[id]);
  });
}

async function forward(sandbox, port, { data, error }) {
  const connection = await sandbox.dial(port);
  if (connection) {
    connection.on('error', () => {}).pipe(data, { end: false });
    data.pipe(connection, { end: false });
    const ends = [connection, data].map((stream) => finished(stream, { writable: false }).catch(() => {}));
    await Promise.race(ends);
    await Promise.race([Promise.all(ends), sleep(LINGER_MS)]);
    connection.unpipe().destroy();
  } else {
    error.write(refusal(sandbox.id, port));
  }
  data.unpipe().resume();
  await Promise.all([data, error].map(endChannel));
}

function refusal(id, port) {
  const network = `/var/run/netns/cni-${id.slice(0, 32).replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')}`;
  return [
    `error forwarding port ${port} to pod ${id}, uid : failed to execute portforward in network namespace "${network}":`,
    `failed to connect to localhost:${port} inside namespace "${id}",`,
    `IPv4: dial tcp4 127.0.0.1:${port}: connect: connection refused`,
    `IPv6 dial tcp6 [::1]:${port}: connect: connection refused `,
  ].join(' ');
}
