import { open, openWebSocket, send } from './http.js';
import { instanceWithRuntime } from './manifests.js';
import { startWorkload } from './workload.js';

let instancesMade = 0;

/**
 * What a test needs around a gateway, whichever source it has. `world` brings `gateway`, `tokens`,
 * `host`, `namespaceOf` and `apply`.
 */
export function equip(world) {
  const workloads = [];
  const asOwner = (options) => ({ token: world.tokens.owner, ...options });
  return Object.assign(world, {
    path: (name, rest = '') => `/dataplane/clusters/default/instances/${name}${rest}`,
    send: (path, options) => send(world.gateway.url, path, asOwner(options)),
    open: (path, options) => open(world.gateway.url, path, asOwner(options)),
    openWebSocket: (path, options) => openWebSocket(world.gateway.url, path, asOwner(options)),
    uniqueName: () => `app-${++instancesMade}`,

    async workload(options) {
      workloads.push(await startWorkload({ host: world.host, ...options }));
      return workloads.at(-1);
    },

    /** A new instance, with a workload of its own unless `backends` are given. `edit` may change its manifests. */
    async add({ name = world.uniqueName(), backends, edit = () => {}, ...options } = {}) {
      const workload = backends ? backends[0] : await world.workload({ name });
      const namespace = world.namespaceOf(name);
      const objects = instanceWithRuntime(name, namespace, backends ?? [workload], options);
      const [instance, service, secret, slice] = objects;
      edit({ instance, service, secret, slice, objects, namespace });
      await world.apply(objects);
      return { name, namespace, workload, objects, at: (rest) => world.path(name, rest) };
    },

    stopWorkloads: () => Promise.all(workloads.map((workload) => workload.stop())),
  });
}
