import { Refusal } from '../../contract/refusal.js';
import type { Feature } from '../../core/feature.js';
import { findPods } from './find.js';
import { podRights } from './rights.js';
import { settle } from './settle.js';
import { indexedPods } from './status.js';
import { planVerb, recheck } from './verbs.js';
import { viewEntry } from './view/entry.js';

export { choosePort } from './choose.js';
export { findPods } from './find.js';
export { isReady } from './pod.js';

/** The index is kept whole with its decision. */
const MAX_INDEXED_PODS = 500;

/** Logs, commands, ports and HTTP in an object's own Pods, with no agent, and the view of those Pods. */
export const pods: Feature = {
  rights: podRights,
  streamTypes: ['pods'],
  start: (core) => ({
    entries: [viewEntry(core)],
    pods: {
      settle,
      recheck,
      plan: (request, allowed, context) => planVerb({ ...allowed, request }, context, core),
    },

    async inspectWorkload(allowed, context) {
      if (!allowed.contract.pods) return undefined;
      try {
        const found = indexedPods(await findPods(allowed, context));
        const replicas = found.map(({ replica }) => replica);
        return { replicas, pods: found.filter((pod, index) => index < MAX_INDEXED_PODS || pod.default) };
      } catch (error) {
        // The index is served whatever state the workload is in. Its check tells the cause.
        if (error instanceof Refusal) return undefined;
        throw error;
      }
    },
  }),
};
