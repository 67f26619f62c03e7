// The demo's workload: a page, a WebSocket that echoes, gRPC's health check, and a log that grows.
import { createServer } from 'node:http';
import { createServer as createHttp2Server } from 'node:http2';
import { createServer as createTcpServer } from 'node:net';
import { WebSocketServer } from 'ws';

const { log } = console;
/** One gRPC message of two bytes: the status SERVING. */
const SERVING = Buffer.of(0, 0, 0, 0, 2, 8, 1);

const server = createServer((request, response) => {
  log(`${request.method} ${request.url}`);
  response.setHeader('Content-Type', 'text/html');
  response.end('<!doctype html>\n<title>Sluice demo</title>\n<h1>Hello from the demo instance</h1>\n');
});

new WebSocketServer({ server }).on('connection', (socket) => {
  socket.on('message', (data, binary) => socket.send(data, { binary })).on('error', () => {});
});

const grpc = createHttp2Server((request, response) => {
  log(`${request.method} ${request.url}`);
  const isKnown = request.url === '/grpc.health.v1.Health/Check';
  response.addTrailers({ 'grpc-status': isKnown ? '0' : '12' });
  request
    .resume()
    .on('end', () =>
      response.writeHead(200, { 'Content-Type': 'application/grpc' }).end(isKnown ? SERVING : ''),
    );
});

// Both share one port. HTTP/2 begins with the word PRI.
createTcpServer((socket) => {
  socket
    .on('error', () => {})
    .once('data', (start) => {
      socket.pause().unshift(start);
      if (start.toString('latin1', 0, 3) === 'PRI') grpc.emit('connection', socket);
      else server.emit('connection', socket.resume());
    });
}).listen(Number(process.env.PORT), '127.0.0.1', () => log('listening'));
setInterval(() => log(`tick ${new Date().toISOString()}`), 1000);
