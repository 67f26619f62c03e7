import { decideRoute } from '../../core/decision/decide-route.js';
import type { Feature } from '../../core/feature.js';
import { tunnelPlan } from './tunnel-plan.js';

export { decideKubectlSession } from './kubectl/decide.js';
export { isTunnel, tunnelPlan } from './tunnel-plan.js';

/** Verbs that carry raw TCP in a WebSocket. */
export const tunnel: Feature = {
  streamTypes: ['tunnel'],
  start: () => ({
    verbs: {
      tunnel: async (request, allowed, context) => tunnelPlan(await decideRoute(request, allowed, context)),
    },
  }),
};
