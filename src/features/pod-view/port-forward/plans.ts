import type { Caller } from '../../../contract/caller.js';
import type { Call } from '../../../core/call/call.js';
import { type Decide, type Entry, relaysNothing } from '../../../core/call/entry.js';
import type { Instance } from '../../../core/call/instance.js';
import type { Plan } from '../../../core/call/plan.js';
import type { Core } from '../../../core/core.js';
import type { DecisionContext } from '../../../core/decision/context.js';
import { instanceOf } from '../../../core/decision/decide.js';
import { spliceTunnel } from '../../../core/relay/splice.js';
import { Attempt } from '../../../core/transport/route.js';
import { dial } from '../../tunnel/index.js';
import type { PodRequest } from '../container.js';
import { allowForwarding, decidePort } from './decide.js';
import type { ForwardedConnection } from './forwarded-connection.js';
import { PortForwardSession } from './session.js';

/** The session of `kubectl port-forward`. Each connection in it enters the pipeline as a call of its own. */
export async function decideSession(request: PodRequest, core: Core): Promise<Plan> {
  const { caller, ref, method, upgrade } = request;
  const allowSession = async (context: DecisionContext): Promise<Instance> =>
    instanceOf(await allowForwarding(request, context), undefined, context);
  return {
    type: 'tunnel',
    hasNoDeadline: true,
    instance: await core.planner.read(caller, ref.workspace, allowSession),
    resolvedRequest: {
      caller,
      scope: { ref, component: undefined, verb: 'portforward' },
      method,
      upgrade,
      recheck: () => allowSession(core.planner.context()),
    },
    serve(session) {
      new PortForwardSession(session, (connection, port) => {
        const decide = async (): Promise<Plan> =>
          asConnection(await decidePort(request, port, core), connection);
        return core.pipeline.startInner(connection, connectionEntry(session, connection, caller, decide));
      }).start();
    },
  };
}

function asConnection(plan: Plan, connection: ForwardedConnection): Plan {
  return {
    ...plan,
    async serve(call) {
      call.noteActivity();
      const workload = plan.route && (await dial(call, new Attempt(plan.route)));
      if (!workload) return;
      connection.reach(workload);
      spliceTunnel(call, workload);
    },
  };
}

/** The way in for one connection: its caller and its object are the session's. */
function connectionEntry(
  session: Call,
  connection: ForwardedConnection,
  caller: Caller,
  decide: Decide,
): Entry {
  return {
    matches: () => false,
    locate(call) {
      call.address = session.address;
      call.workspace = session.workspace;
      return decide;
    },
    authenticate: () => caller,
    headers: relaysNothing,
    showError(call, refusal) {
      call.status = refusal.code;
      // One connection too many must not end the others.
      if (refusal.step !== 'limit' && session.isOpen) connection.explain(refusal);
      connection.abort();
    },
  };
}
