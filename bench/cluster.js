// `npm run bench:cluster [-- --only proxy,routes --rounds N --seconds N --save]`: Sluice on a real API server.
import { POD_IP, startSluiceCluster, stopAll } from '../test/support/cluster/cluster-world.js';
import { pinSelfToLoadCore, startBackend } from './machine.js';
import { options } from './rounds.js';
import { bothRoutes } from './routes.js';
import { besideServicesProxy } from './services-proxy.js';

// In this order, since the first counts all the API calls so far.
const parts = { proxy: besideServicesProxy, routes: bothRoutes };
const chosen = options.only?.split(',') ?? Object.keys(parts);
if (!chosen.every((name) => Object.hasOwn(parts, name)))
  throw new Error(`--only takes: ${Object.keys(parts).join(', ')}`);

const cluster = await startSluiceCluster();
pinSelfToLoadCore();
const backend = await startBackend(POD_IP);
for (const [name, run] of Object.entries(parts)) if (chosen.includes(name)) await run(cluster, backend);
await stopAll(backend, cluster);
process.exit(0);
