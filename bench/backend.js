// What every proxy stands in front of. The route is the last segment of the path.
import { createServer } from 'node:http';
import { createServer as createTcpServer } from 'node:net';
import { WebSocketServer } from 'ws';
import { controlToken } from '../test/support/manifests.js';
import { BULK_BYTES, FILL, POST_BYTES, SMALL_BODY } from './payloads.js';

const [host, port, tcpPort] = process.argv.slice(2);
const block = Buffer.alloc(1 << 20, FILL);
const smallHeaders = ['Content-Type', 'text/plain', 'Content-Length', `${SMALL_BODY.length}`];

function pour(sink) {
  let left = BULK_BYTES / block.length;
  const write = () => {
    while (left-- > 0) if (!sink.write(block)) return;
    sink.end();
  };
  sink.on('drain', write).on('error', () => {});
  write();
}

const routes = {
  small: (_request, response) => response.writeHead(200, smallHeaders).end(SMALL_BODY, 'latin1'),
  post(request, response) {
    let length = 0;
    request.on('data', (chunk) => (length += chunk.length));
    request.on('end', () =>
      length === POST_BYTES ? routes.small(request, response) : response.writeHead(400).end(),
    );
  },
  bulk: (_request, response) => pour(response.writeHead(200, { 'Content-Length': BULK_BYTES })),
  idle: (_request, response) => response.write('open\n'),
  lines(_request, response) {
    const timer = setInterval(() => response.write(`${process.hrtime.bigint()}\n`), 10);
    response.on('close', () => clearInterval(timer));
  },
};

const server = createServer({ keepAliveTimeout: 120_000 }, (request, response) => {
  const { url, headers } = request;
  // Through Sluice, the token must be that of the instance that was addressed.
  const prefix = headers['x-forwarded-prefix'];
  if (prefix && headers['x-sandbox-control-token'] !== controlToken(prefix.split('/')[5]))
    response.writeHead(401).end();
  else routes[url.slice(url.lastIndexOf('/') + 1)](request, response);
});
new WebSocketServer({ server }).on('connection', (socket) => {
  socket.on('message', (data) => socket.send(data)).on('error', () => {});
});
createTcpServer(pour).listen(tcpPort, host);
server.listen({ port, host, backlog: 4096 }, () => console.log('listening'));
