// The demo's workload: a page, a WebSocket that echoes, and a log that grows.
import { createServer } from 'node:http';
import { WebSocketServer } from 'ws';

const lines = [];
const followers = new Set();
function log(line) {
  lines.push(`${line}\n`);
  if (lines.length > 1000) lines.shift();
  for (const follower of followers) follower.write(`${line}\n`);
}

const server = createServer((request, response) => {
  if (request.url.startsWith('/logs')) {
    response.write(lines.join(''));
    if (!request.url.includes('follow=true')) response.end();
    else followers.add(response.on('close', () => followers.delete(response)));
    return;
  }
  log(`${request.method} ${request.url}`);
  response.setHeader('Content-Type', 'text/html');
  response.end('<!doctype html>\n<title>Sluice demo</title>\n<h1>Hello from the demo instance</h1>\n');
});

new WebSocketServer({ server }).on('connection', (socket) => {
  socket.on('message', (data, binary) => socket.send(data, { binary })).on('error', () => {});
});

server.listen(Number(process.env.PORT), '127.0.0.1', () => log('listening'));
setInterval(() => log(`tick ${new Date().toISOString()}`), 1000);
