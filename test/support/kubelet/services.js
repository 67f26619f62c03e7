// What kube-proxy does for a Service's node ports, and a cloud for its load balancer. Both are at the node's address.
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { NODE_IP } from './sandbox.js';

export class ExposedServices {
  /** By port: its server, and the Service's port that it leads to. */
  #listeners = new Map();
  #sockets = new Set();
  #turn = 0;

  constructor(cluster) {
    this.cluster = cluster;
  }

  async sync() {
    const { items } = await this.cluster.mustCall('GET', '/api/v1/services');
    const wanted = new Map();
    for (const { metadata, spec, status } of items) {
      const isBalanced = spec.type === 'LoadBalancer';
      for (const { name = '', port, nodePort } of spec.ports ?? []) {
        if (nodePort) wanted.set(nodePort, { metadata, name });
        if (isBalanced) wanted.set(port, { metadata, name });
      }
      if (isBalanced && !status.loadBalancer.ingress) await this.#giveAddress(metadata);
    }
    for (const port of this.#listeners.keys()) if (!wanted.has(port)) this.#close(port);
    for (const [port, target] of wanted)
      this.#listeners.set(port, { target, server: this.#listeners.get(port)?.server ?? this.#listen(port) });
  }

  stop() {
    for (const port of this.#listeners.keys()) this.#close(port);
    for (const socket of this.#sockets) socket.destroy();
  }

  #giveAddress({ namespace, name }) {
    const path = `/api/v1/namespaces/${namespace}/services/${name}/status`;
    const status = { loadBalancer: { ingress: [{ ip: NODE_IP }] } };
    return this.cluster.mustCall('PATCH', path, { status }, 'application/merge-patch+json');
  }

  #close(port) {
    this.#listeners.get(port).server.close();
    this.#listeners.delete(port);
  }

  #listen(port) {
    return createServer({ allowHalfOpen: true }, async (socket) => {
      this.#sockets.add(socket.on('error', () => {}).on('close', () => this.#sockets.delete(socket)));
      const endpoint = await this.#nextEndpoint(this.#listeners.get(port).target).catch(() => {});
      if (endpoint) pipeline(socket, connect({ ...endpoint, allowHalfOpen: true }), socket, () => {});
      else socket.destroy();
    }).listen(port, NODE_IP);
  }

  async #nextEndpoint({ metadata, name }) {
    const slices = `/apis/discovery.k8s.io/v1/namespaces/${metadata.namespace}/endpointslices`;
    const query = new URLSearchParams({ labelSelector: `kubernetes.io/service-name=${metadata.name}` });
    const { items } = await this.cluster.mustCall('GET', `${slices}?${query}`);
    const ready = items.flatMap(({ endpoints, ports }) =>
      (endpoints ?? [])
        .filter(({ conditions }) => conditions.ready)
        .map(({ addresses: [host] }) => ({ host, port: ports.find((it) => it.name === name).port })),
    );
    return ready[this.#turn++ % ready.length];
  }
}
