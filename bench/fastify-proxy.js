// The baseline on the same runtime: @fastify/http-proxy with no policy at all.
import proxy from '@fastify/http-proxy';
import { fastify } from 'fastify';

const [port, backendPort] = process.argv.slice(2).map(Number);
// Its default of 128 connections would queue the idle streams.
const options = {
  upstream: `http://127.0.0.1:${backendPort}`,
  websocket: true,
  undici: { connections: 10_000 },
};
await fastify({ forceCloseConnections: true }).register(proxy, options).listen({ port, host: '127.0.0.1' });
