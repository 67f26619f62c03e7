import type { Plan } from '../../core/call/plan.js';
import { decideRoute, type Routed } from '../../core/decision/decide-route.js';
import type { Feature } from '../../core/feature.js';
import { openTunnel } from './tunnel.js';

export { dial } from './tunnel.js';

/** Verbs that carry raw TCP in a WebSocket. */
export const tunnel: Feature = {
  streamTypes: ['tunnel'],
  start: () => ({
    verbs: {
      tunnel: async (request, allowed, context) => tunnelPlan(await decideRoute(request, allowed, context)),
    },
  }),
};

function tunnelPlan({ instance, verb, route }: Routed): Plan {
  return {
    type: 'tunnel',
    instance,
    verb,
    route,
    hasNoDeadline: true,
    serve: (call) => openTunnel(call, call.objectAddress, route),
  };
}
