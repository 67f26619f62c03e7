// The baseline on the same runtime: @fastify/http-proxy with no policy at all.
import { readFileSync } from 'node:fs';
import proxy from '@fastify/http-proxy';
import { fastify } from 'fastify';

const [port, backendPort] = process.argv.slice(2).map(Number);
const pem = process.argv[4] && readFileSync(process.argv[4]);
// Its default of 128 connections would queue the idle streams.
const options = {
  upstream: `http://127.0.0.1:${backendPort}`,
  websocket: true,
  undici: { connections: 10_000 },
};
const https = pem && { cert: pem, key: pem, allowHTTP1: true };
await fastify({ forceCloseConnections: true, http2: !!pem, https })
  .register(proxy, options)
  .listen({ port, host: '127.0.0.1' });
