import type { AccessRequest, PortScope } from '../../decision/access-request.js';
import { ForwardedConnection } from '../../relay/forwarded-connection.js';
import { PortForwardSession } from '../../relay/port-forward-session.js';
import { Attempt } from '../../relay/route.js';
import { spliceTunnel } from '../../relay/splice.js';
import { dial } from '../../relay/tunnel.js';
import type { Call } from '../call.js';
import type { Entry } from '../entry/entry.js';
import type { Handler } from './handler.js';
import { tunnelHandler } from './tunnel.js';

/** The session of `kubectl port-forward`. Each connection in it enters the pipeline as a call of its own. */
export const portForwardHandler: Handler<'portForward'> = {
  classify(call) {
    call.type = 'tunnel';
    call.hasNoDeadline = true;
    call.address = { ...call.objectAddress, verb: 'portforward' };
  },
  serve(session, { instance: { ref } }, { caller }) {
    new PortForwardSession(session, (connection, port) => {
      const scope: PortScope = { type: 'port', ref, port, isInSession: true };
      return session.startInner(connection, connectionEntry(session, connection, { caller, scope }));
    }).start();
  },
};

export const forwardedConnectionHandler: Handler<'forwardedConnection'> = {
  classify: (call, plan) => tunnelHandler.classify(call, { ...plan, type: 'tunnel' }),
  async serve(call, { route }) {
    call.noteActivity();
    const workload = await dial(call, new Attempt(route));
    if (!workload) return;
    if (call.exchange instanceof ForwardedConnection) call.exchange.reach(workload);
    spliceTunnel(call, workload);
  },
};

/** The way in for one connection: its caller and its object are the session's. */
function connectionEntry(
  session: Call,
  connection: ForwardedConnection,
  { caller, scope }: Pick<AccessRequest, 'caller' | 'scope'>,
): Entry {
  return {
    ...session.entry,
    locate(call) {
      call.address = session.address;
      call.workspace = session.workspace;
      return scope;
    },
    authenticate: () => caller,
    showError(call, refusal) {
      call.status = refusal.code;
      // One connection too many must not end the others.
      if (refusal.step !== 'limit' && session.isOpen) connection.explain(refusal);
      connection.abort();
    },
  };
}
