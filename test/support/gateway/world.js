import { startAgent } from '../agent/agent.js';
import { head, open, openRaw, openWebSocket, refusalsSeen, send } from '../net/http.js';
import { runSluice } from '../processes.js';
import { controlToken, instanceWithRuntime } from './manifests.js';
import { startWorkload } from './workload.js';

/** What every invented token starts with, so that a search can find them all. */
export const BAD_TOKEN = 'bad-token-';

export function findLeak(texts, tokens) {
  // Less the last characters, which in base64 depend on what follows.
  const spellings = tokens.flatMap((token) => [token, btoa(token).slice(0, -4)]);
  const lines = texts.flatMap((text) => text.split('\n'));
  return lines.find((line) => spellings.some((spelling) => line.includes(spelling)));
}

let instancesMade = 0;

/**
 * What a test needs around a gateway, whichever source it has. `world` brings `gateway`, `gateways`, `tokens`,
 * `host`, `namespaceOf` and `apply`.
 */
export function equip(world) {
  const workloads = [];
  const asOwner = (options) => ({ token: world.tokens.owner, ...options });
  return Object.assign(world, {
    path: (name, rest = '') => `/dataplane/clusters/default/instances/${name}${rest}`,
    send: (path, options) => send(world.gateway.url, path, asOwner(options)),
    open: (path, options) => open(world.gateway.url, path, asOwner(options)),
    openWebSocket: (path, { url = world.gateway.url, ...options } = {}) =>
      openWebSocket(url, path, asOwner(options)),
    uniqueName: () => `app-${++instancesMade}`,

    /** Runs the command line against this gateway. */
    sluice: (...args) => runSluice(args, world.env()),

    /** Writes one request on a bare connection, and gives the socket. */
    async raw(method, path, headers, body = '', version = '1.1') {
      const socket = await openRaw(world.gateway.port);
      socket.write(head(method, path, world.tokens.owner, headers, version) + body);
      return socket;
    },

    /** Has a backend stopped with the world. */
    own(backend) {
      workloads.push(backend);
      return backend;
    },

    workload: async (options) => world.own(await startWorkload({ host: world.host, ...options })),

    /** A new instance whose workload is `argv` under the real agent. */
    async addAgent(argv, { tcpPort, ...options } = {}) {
      const name = world.uniqueName();
      const agent = world.own(await startAgent(argv, { host: world.host, token: controlToken(name) }));
      return world.add({ name, backends: [Object.assign(agent, { tcpPort })], ...options });
    },

    /** A new instance whose workload speaks only HTTP/2, as its Service says. */
    async addHttp2(http2) {
      const edit = ({ service }) => (service.spec.ports[0].appProtocol = 'kubernetes.io/h2c');
      return world.add({
        backends: [await world.workload({ http2: { maxSessionMemory: 1000, ...http2 } })],
        edit,
      });
    },

    /** The environment in which the command line calls this gateway. */
    env: (more) => ({
      env: { ...process.env, SLUICE_SERVER: world.gateway.url, SLUICE_TOKEN: world.tokens.owner, ...more },
    }),

    /** A new instance, with a workload of its own unless `backends` are given. `edit` may change its manifests. */
    async add({ name = world.uniqueName(), backends, edit = () => {}, ...options } = {}) {
      const workload = backends ? backends[0] : await world.workload({ name });
      const namespace = world.namespaceOf(name);
      const objects = instanceWithRuntime(name, namespace, backends ?? [workload], options);
      const [instance, service, secret, slice] = objects;
      edit({ instance, service, secret, slice, objects, namespace });
      await world.apply(objects);
      return { name, ref: { name }, namespace, workload, objects, at: (rest) => world.path(name, rest) };
    },

    /** Every test that has a world ends with this search of its logs and refusals. */
    async stop() {
      await Promise.all([...world.gateways, ...workloads].map((running) => running.stop()));
      const texts = [...world.gateways.flatMap(({ stdout, stderr }) => [stdout, stderr]), ...refusalsSeen];
      const leaked = findLeak(texts, [...Object.values(world.tokens), controlToken(''), BAD_TOKEN]);
      if (leaked) throw new Error(`a token has leaked: ${leaked}`);
    },
  });
}

/** The same world, called in this version of HTTP. WebSockets stay on 1.1. */
export function speaking(version, world) {
  const own = {
    send: (path, options) => world.send(path, { version, ...options }),
    open: (path, options) => world.open(path, { version, ...options }),
  };
  return Object.setPrototypeOf(own, world);
}
