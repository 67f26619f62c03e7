// The port on which an API server asks a kubelet for logs, exec and port-forward.
import { once } from 'node:events';
import { createServer } from 'node:https';
import { certificate } from '../net/certificates.js';
import { serveExec } from './exec.js';
import { serveLog } from './logs.js';
import { servePortForward } from './port-forward.js';

/** `findPod(namespace, name)` gives a RunningPod. The result has the part of a Node's status that leads here. */
export async function startKubeletServer(host, findPod) {
  function locate({ url }) {
    const { pathname, searchParams: query } = new URL(url, 'https://kubelet');
    const [, verb, namespace, name, container] = pathname.split('/');
    return { verb, namespace, name, container, query, pod: findPod(namespace, name) };
  }

  const sockets = new Set();
  const server = createServer(certificate('kubelet'), (request, response) => {
    const { verb, name, container, query, pod } = locate(request);
    if (verb !== 'containerLogs') response.writeHead(404).end('404 page not found\n');
    else if (!pod) response.writeHead(404).end(`pod "${name}" does not exist`);
    else if (!pod.container(container))
      response.writeHead(400).end(`container "${container}" in pod "${name}" is not available`);
    else void serveLog(response, query, name, pod.container(container));
  });
  server.on('connection', (socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
  server.on('upgrade', (request, socket) => {
    socket.on('error', () => {});
    const refuse = (status, text) =>
      socket.end(`HTTP/1.1 ${status}\r\nContent-Length: ${text.length}\r\nConnection: close\r\n\r\n${text}`);
    const { verb, namespace, name, container, query, pod } = locate(request);
    if (!pod) return refuse('404 Not Found', 'pod does not exist');
    if (verb === 'portForward') {
      if (pod.sandbox?.isUp) return servePortForward(request, query, pod.sandbox);
      return refuse('500 Internal Server Error', `pod not found ("${name}_${namespace}")`);
    }
    if (verb !== 'exec') return refuse('404 Not Found', '404 page not found\n');
    const running = pod.container(container)?.running;
    if (!running) return refuse('500 Internal Server Error', `container not found ("${container}")`);
    return serveExec(request, query, running);
  });
  await once(server.listen(0, host), 'listening');

  return {
    status: {
      addresses: [{ type: 'InternalIP', address: host }],
      daemonEndpoints: { kubeletEndpoint: { Port: server.address().port } },
    },
    async stop() {
      for (const socket of sockets) socket.destroy();
      await once(server.close(), 'close');
    },
  };
}
