import { createServer } from 'node:http';

const body = Buffer.alloc(1024, 'x');
createServer((_request, response) => response.writeHead(200, ['Content-Length', '1024']).end(body)).listen(
  Number(process.argv[2]),
  '127.0.0.1',
  () => console.log('listening'),
);
