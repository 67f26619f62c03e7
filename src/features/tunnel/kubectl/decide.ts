import type { Caller } from '../../../contract/caller.js';
import { Refusal } from '../../../contract/refusal.js';
import type { Call } from '../../../core/call/call.js';
import { type Decide, type Entry, relaysNothing } from '../../../core/call/entry.js';
import type { Instance } from '../../../core/call/instance.js';
import type { ObjectRequest, ObjectScope } from '../../../core/call/object-request.js';
import type { Plan } from '../../../core/call/plan.js';
import type { Core } from '../../../core/core.js';
import type { DecisionContext } from '../../../core/decision/context.js';
import { spliceTunnel } from '../../../core/relay/splice.js';
import { isTunnel } from '../tunnel-plan.js';
import type { ForwardedConnection } from './forwarded-connection.js';
import { PortForwardSession } from './session.js';

interface SessionChecks {
  /** Rechecks ask this too. */
  allow(context: DecisionContext): Promise<Instance>;
  /** For one connection. `port` is as the caller wrote it. */
  decidePort(port: string): Promise<Plan>;
}

/** The session of `kubectl port-forward`. Each connection in it enters the pipeline as a call of its own. */
export async function decideKubectlSession(
  request: Pick<ObjectRequest, 'caller' | 'method' | 'upgrade'> & Pick<ObjectScope, 'ref' | 'replica'>,
  { allow, decidePort }: SessionChecks,
  { planner, pipeline }: Core,
): Promise<Plan> {
  const { caller, ref, replica, method, upgrade } = request;
  return {
    type: 'tunnel',
    hasNoDeadline: true,
    instance: await planner.read(caller, ref.workspace, allow),
    resolvedRequest: {
      caller,
      // Sessions with the same scope share one recheck.
      scope: { ref, replica, component: undefined, verb: 'portforward' },
      method,
      upgrade,
      recheck: () => allow(planner.context()),
    },
    serve(session) {
      new PortForwardSession(session, (connection, port) => {
        const decide = async (): Promise<Plan> => asConnection(await decidePort(port), connection);
        return pipeline.startInner(connection, connectionEntry(session, connection, caller, decide));
      }).start();
    },
  };
}

function asConnection(plan: Plan, connection: ForwardedConnection): Plan {
  if (!isTunnel(plan))
    throw new Refusal(409, 'contract', 'the contract changed during the request; try again');
  return {
    ...plan,
    async serve(call) {
      const workload = await plan.connect(call);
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
