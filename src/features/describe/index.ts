import type { Verb } from '../../contract/contract.js';
import { Refusal } from '../../contract/refusal.js';
import type { Instance } from '../../core/call/instance.js';
import type { ObjectRequest } from '../../core/call/object-request.js';
import type { Plan } from '../../core/call/plan.js';
import { visibleStatus } from '../../core/confinement/members.js';
import type { Core } from '../../core/core.js';
import type { Allowed, DecisionContext } from '../../core/decision/context.js';
import type { Feature } from '../../core/feature.js';
import type { InstanceIndex } from '../../protocol/index-document.js';
import { IndexCheck } from './index-check.js';
import { indexOf, listReplicas } from './index-document.js';

/** What the gateway itself says of an object: its index, and its `fromStatus` verbs. */
export const describe: Feature = {
  start: (core) => ({
    verbs: {
      status: async (_request, { instance, verb, ref, object }) =>
        statusPlan(instance, verb, JSON.stringify(visibleStatus(ref, object))),
      index: (request, allowed, context) => indexPlan(request, allowed, context, core),
    },
  }),
};

function statusPlan(instance: Instance, verb: Verb, json: string): Plan {
  return {
    type: 'status',
    instance,
    verb,
    bytes: json.length,
    serve(call) {
      call.noteActivity();
      call.respondJson(200, json);
    },
  };
}

/** What an object offers and, with `?check=true`, whether each verb would work. Asking is not activity. */
async function indexPlan(
  request: ObjectRequest,
  allowed: Allowed,
  context: DecisionContext,
  core: Core,
): Promise<Plan> {
  const { instance, contract } = allowed;
  const replicas = await listReplicas(allowed, context);
  const found: Partial<InstanceIndex> = {};
  for (const plugin of core.plugins) Object.assign(found, await plugin.inspectWorkload?.(allowed, context));
  return {
    type: 'index',
    instance,
    bytes: JSON.stringify(found).length * 3,
    async serve(call) {
      const isWanted = (): boolean => call.isOpen && !call.isAnswered;
      const check = wantsCheck(call.objectAddress.query) ? new IndexCheck(core.planner, request) : undefined;
      if (check) await check.run(contract, isWanted);
      if (!isWanted()) return;
      const index = indexOf(instance.ref, contract, replicas, check);
      for (const plugin of core.plugins) plugin.describe?.(index, instance);
      call.respondJson(200, JSON.stringify({ ...index, ...found }));
    },
  };
}

function wantsCheck(query: string): boolean {
  const value = query === '' ? null : new URLSearchParams(query).get('check')?.toLowerCase();
  if (value === 'true') return true;
  if ((value ?? 'false') === 'false') return false;
  throw new Refusal(400, 'parse', 'check must be true or false');
}
