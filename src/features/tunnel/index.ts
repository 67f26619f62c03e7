import { decideRoute } from '../../core/decision/decide-route.js';
import type { Feature } from '../../core/feature.js';
import { isForLoopback, loopbackPlan } from './loopback/decide.js';
import { tunnelPlan } from './tunnel-plan.js';

export { decideKubectlSession } from './kubectl/decide.js';
export { agentsOf } from './loopback/decide.js';
export { isTunnel, tunnelPlan } from './tunnel-plan.js';

/** Verbs that carry raw TCP in a WebSocket. */
export const tunnel: Feature = {
  streamTypes: ['tunnel'],
  start: (core) => ({
    verbs: {
      tunnel: async (request, allowed, context) =>
        (await isForLoopback(request, allowed, context))
          ? loopbackPlan(request, allowed, context, core)
          : tunnelPlan(await decideRoute(request, allowed, context)),
    },
  }),
};
