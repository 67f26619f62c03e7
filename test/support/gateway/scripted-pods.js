// A gateway's side of an object with `pods`, for states and timings that a cluster is slow to get into.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { onTestFinished } from 'vitest';
import { WebSocketServer } from 'ws';
import { Client } from '../../../dist/index.js';
import { runSluice, startSluice } from '../processes.js';

const VERBS = {
  log: { methods: ['GET'], pods: true },
  exec: { methods: ['POST'], pods: true, interactive: true, maxTimeoutSeconds: 120, maxOutputBytes: 16 },
  portforward: { methods: ['GET'], pods: true, tcp: true },
  proxy: { methods: ['GET'], pods: true },
};

export const container = (name, more) => ({ name, state: 'running', restarts: 0, ports: [], ...more });

export function pod(name, containers = [container('app')], more = {}) {
  const basics = { name, replica: `id-${name}`, ready: true, status: 'Running', default: true };
  return { ...basics, defaultContainer: 'app', containers, ...more };
}

export function refuse(response, status, step, message, headers) {
  response.writeHead(status, { 'Sluice-Error': step, ...headers }).end(JSON.stringify({ message }));
}

/** Serves `shop`. Set `index`, `onCall(request, response, query)` and `onSocket(webSocket, query)`. */
export async function startScriptedPods(index) {
  const gateway = {
    index: { pods: [pod('a')], ...index },
    calls: [],
    onCall: (_, response) => response.end(),
  };
  const note = (request) => {
    const { pathname, search, searchParams } = new URL(request.url, 'http://gateway');
    const [, verb] = pathname.split('/shop/');
    if (verb) gateway.calls.push(verb + search);
    return [verb, searchParams];
  };
  const server = createServer((request, response) => {
    const [verb, query] = note(request);
    if (verb) return gateway.onCall(request, response, query);
    const replicas = gateway.index.pods?.map(({ replica }) => replica);
    const basics = { resource: 'deployments', name: 'shop', verbs: VERBS, components: {}, activity: {} };
    response.end(JSON.stringify({ ...basics, replicas, ...gateway.index }));
  });
  const sockets = new WebSocketServer({ server });
  sockets.on('connection', (webSocket, request) => gateway.onSocket(webSocket, note(request)[1]));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = () => {
    for (const webSocket of sockets.clients) webSocket.terminate();
    server.close().closeAllConnections();
  };
  onTestFinished(stop);

  const url = `http://127.0.0.1:${server.address().port}`;
  const env = { SLUICE_SERVER: url, SLUICE_TOKEN: 'token' };
  return Object.assign(gateway, {
    url,
    stop,
    client: new Client({ server: url, token: 'token' }),
    sluice: (...args) => runSluice(args, { env }),
    start(...args) {
      const program = startSluice(args, { env });
      onTestFinished(() => program.stop('SIGKILL'));
      return program;
    },
  });
}

const EPOCH = 1_700_000_000_000_000_000n;

/** A log as a kubelet gives it. A line is its nanoseconds from some moment, and its text. */
export function logText(lines, query) {
  const tail = query.has('tailLines') ? Number(query.get('tailLines')) : Infinity;
  const seconds = Math.floor(Date.parse(query.get('sinceTime') ?? 0) / 1000);
  return lines
    .slice(Math.max(0, lines.length - tail))
    .map(([time, text]) => [EPOCH + BigInt(time), text])
    .filter(([time]) => time >= BigInt(seconds) * 1_000_000_000n)
    .map(([time, text]) => {
      const second = new Date(Number(time / 1_000_000n)).toISOString().slice(0, 19);
      return query.has('timestamps') ? `${second}.${`${time}`.slice(-9)}Z ${text}` : text;
    })
    .join('');
}

export function beginLog(response, podName) {
  response.writeHead(200, { 'Sluice-Replica': `id-${podName}`, 'Sluice-Container': 'app' }).flushHeaders();
  return response;
}

/** Sends the text, and closes the connection with the answer unfinished. */
export function cutAfter(response, text) {
  response.write(text, () => response.socket?.end());
}
