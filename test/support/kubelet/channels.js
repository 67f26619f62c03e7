// The two ways in which a kubelet carries several streams on one connection. Each stream is given as a Duplex.
import { Duplex } from 'node:stream';
import { WebSocketServer } from 'ws';
import { SpdyReader } from '../../../dist/features/tunnel/kubectl/spdy/reader.js';
import { SpdyWriter } from '../../../dist/features/tunnel/kubectl/spdy/writer.js';

export const V4 = 'v4.channel.k8s.io';
export const isWebSocket = ({ headers }) => headers.upgrade.toLowerCase() === 'websocket';

/**
 * A stream that nobody reads holds up the whole connection. Once the connection is cut, the stream ends, and drops
 * what is written to it.
 */
function openChannel(connection, { send, end }) {
  const channel = new Duplex({
    read: () => connection.resume(),
    write: (bytes, _encoding, done) => send(bytes, () => done()),
    final(done) {
      end?.();
      done();
    },
  });
  let hasEnded = false;
  channel.receive = (bytes) => {
    if (!hasEnded && !channel.push(bytes)) connection.pause();
  };
  channel.receiveEnd = () => {
    hasEnded = true;
    channel.push(null);
  };
  connection.setMaxListeners(0).on('close', channel.receiveEnd);
  return channel;
}

/** Calls `onStream(headers, channel)` for each stream that the client opens. */
export function acceptSpdy(socket, protocol, onStream) {
  const headers = `Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: ${protocol}`;
  socket.write(`HTTP/1.1 101 Switching Protocols\r\n${headers}\r\n\r\n`);
  const writer = new SpdyWriter((bytes) => socket.writable && socket.write(Buffer.from(bytes)));
  const channels = new Map();
  const reader = new SpdyReader({
    onStream(id, streamHeaders) {
      writer.accept(id);
      const send = (bytes, done) => {
        if (writer.data(id, bytes) || !socket.writable) done();
        else socket.write('', done);
      };
      channels.set(id, openChannel(socket, { send, end: () => writer.end(id) }));
      onStream(streamHeaders, channels.get(id));
    },
    onData: (id, bytes) => channels.get(id)?.receive(Buffer.from(bytes)),
    onEnd: (id) => channels.get(id)?.receiveEnd(),
    onReset: (id) => channels.get(id)?.receiveEnd(),
    onPing: (id) => writer.ping(id),
    onFrame() {},
  });
  socket.on('data', (chunk) => reader.push(chunk)).on('end', () => socket.end());
}

const webSockets = new WebSocketServer({
  noServer: true,
  handleProtocols: (offered) => offered.has(V4) && V4,
});

/** Gives `count` channels, by number. None of them can end before the others. */
export async function acceptWebSocket(request, count) {
  const webSocket = await new Promise((resolve) =>
    webSockets.handleUpgrade(request, request.socket, Buffer.alloc(0), resolve),
  );
  const channels = Array.from({ length: count }, (_, number) =>
    openChannel(webSocket, {
      send: (bytes, done) => webSocket.send(Buffer.concat([Buffer.of(number), bytes]), done),
    }),
  );
  webSocket.on('error', () => {}).on('message', (data) => channels[data[0]]?.receive(data.subarray(1)));
  return { channels, close: () => webSocket.close(1000) };
}

/** Resolves when all that was written to a channel has been sent. */
export const endChannel = (channel) => new Promise((resolve) => channel.end(resolve));
