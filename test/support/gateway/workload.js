import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createHttp2Server } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { WebSocketServer } from 'ws';

export const checksum = (bytes) => createHash('sha256').update(bytes).digest('hex');

/**
 * An HTTP server that keeps what it is sent. It answers with a description of the request, echoes
 * WebSockets, and streams at `/logs`. A test may replace `handle` or `handleUpgrade`. With the options of `http2`, it speaks only that.
 */
export async function startWorkload({ host = '127.0.0.1', port = 0, name = 'workload', http2 } = {}) {
  const webSockets = new WebSocketServer({ noServer: true });
  const workload = {
    host,
    requests: [],
    sockets: new Set(),
    async handle(request, response) {
      if (request.url.startsWith('/logs')) {
        response.writeHead(200, { 'Content-Type': 'text/plain' }).write('first line\n');
        workload.log = response;
        return;
      }
      const body = await buffer(request).catch(() => '');
      const { method, url, headers } = request;
      response.writeHead(200, { 'Content-Type': 'application/json' });
      response.end(
        JSON.stringify({ name, method, url, headers, length: body.length, checksum: checksum(body) }),
      );
    },
    handleUpgrade(request, socket, head) {
      webSockets.handleUpgrade(request, socket, head, (peer) => {
        peer.on('message', (data, binary) => peer.send(data, { binary })).on('error', () => {});
      });
    },
    async stop() {
      for (const socket of workload.sockets) socket.destroy();
      if (server.listening) await new Promise((resolve) => server.close(resolve));
    },
  };
  const noting =
    (handler) =>
    (request, ...rest) => {
      workload.requests.push(request);
      // Or node:http2 may reset the stream in place of ending its answer.
      if (request.stream?.endAfterHeaders) request.stream.resume();
      workload[handler](request, ...rest);
    };
  const server = http2 ? createHttp2Server(http2) : createServer().on('upgrade', noting('handleUpgrade'));
  server.on('request', noting('handle'));
  server.on('connection', (socket) => {
    workload.sockets.add(socket.on('error', () => {}).on('close', () => workload.sockets.delete(socket)));
  });
  await once(server.listen(port, host), 'listening');
  workload.port = server.address().port;
  return workload;
}
