import type { Logger } from 'pino';
import { type Config, watchedNamespaces } from '../../../config/config.js';
import type { Informers } from '../../../kube/informers.js';
import { clock } from '../../../support/clock.js';
import type { ObjectStore } from '../../object-store.js';
import type { Watching } from '../../watching.js';
import { Budget } from './budget.js';
import { KubernetesWatchedRights } from './rights.js';
import { KubernetesWatchedStore } from './store.js';
import { Watches } from './watches.js';

/** A replica waits no longer for its first lists. Until they end, it reads. */
const MAX_START_MS = 60_000;

export function startWatching(
  config: Config,
  reads: ObjectStore,
  informers: Informers,
  log: Logger,
): Watching & { close(): void } {
  const watches = new Watches(informers, watchedNamespaces(config), log);
  const budget = new Budget(config.limits.watchedMiB * 2 ** 20);
  const store = new KubernetesWatchedStore(reads, watches, budget, config);
  const keepsDecisions = config.decisionMs > config.cacheSeconds * 1000;
  const startedBy = clock.now() + MAX_START_MS;
  return {
    store,
    rights: keepsDecisions ? new KubernetesWatchedRights(watches, budget, config) : undefined,
    hasStarted: () => clock.now() > startedBy || watches.all.every((watch) => watch.hasStarted),
    statuses: () => watches.all.filter((watch) => !watch.isOfMissingResource),
    bytes: () => budget.bytes,
    close: () => watches.close(),
  };
}
