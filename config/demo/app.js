// The demo's workload: a page, a WebSocket that echoes, and a log that grows.
import { createServer } from 'node:http';
import { WebSocketServer } from 'ws';

const { log } = console;

const server = createServer((request, response) => {
  log(`${request.method} ${request.url}`);
  response.setHeader('Content-Type', 'text/html');
  response.end('<!doctype html>\n<title>Sluice demo</title>\n<h1>Hello from the demo instance</h1>\n');
});

new WebSocketServer({ server }).on('connection', (socket) => {
  socket.on('message', (data, binary) => socket.send(data, { binary })).on('error', () => {});
});

server.listen(Number(process.env.PORT), '127.0.0.1', () => log('listening'));
setInterval(() => log(`tick ${new Date().toISOString()}`), 1000);
