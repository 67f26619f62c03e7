// The baseline on the same runtime: @fastify/http-proxy with no policy at all.
import proxy from '@fastify/http-proxy';
import { fastify } from 'fastify';

const [port, backendPort] = process.argv.slice(2).map(Number);
const app = fastify().register(proxy, { upstream: `http://127.0.0.1:${backendPort}`, websocket: true });
await app.listen({ port, host: '127.0.0.1' });
console.log('listening');
