import { type Caller, execKeyOf } from '../../contract/caller.js';
import { field, jsonIn } from '../../contract/dot-path.js';
import { Refusal } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
import type { Plan } from '../../core/call/plan.js';
import { fetchWhole } from '../../core/relay/fetch-whole.js';
import { withCredentials } from '../../core/relay/headers.js';
import { replicaHeaders } from '../../core/relay/notices.js';
import type { HttpClient } from '../../http/client.js';
import { sourceFields } from '../../protocol/body.js';
import {
  type AgentStart,
  type ExecScope,
  MAX_ARGUMENT_BYTES,
  MAX_ARGUMENTS,
  toAgentMessage,
} from '../../protocol/exec.js';
import { AGENT_TIMEOUT_MS } from './agent-port.js';
import { Exec } from './exec.js';
import type { ExecLimits } from './exec-limits.js';
import { checkExecHandshake } from './exec-socket.js';
import type { ExecTarget, RunningCommands } from './running-commands.js';
import { NEEDS_SESSION, StreamedRun } from './streamed-run.js';

const MAX_STATUS_BYTES = 64 * 1024;

export interface BoundedParts {
  readonly client: HttpClient;
  readonly limits: ExecLimits;
  readonly commands: RunningCommands;
  readonly bodyTimeoutMs: number;
}

export interface BoundedPlan extends Plan {
  /** The same command behind a WebSocket. `process` is the verb that reports the synced source. */
  streamed(process: Plan | undefined): Plan;
}

export function isBounded(plan: Plan): plan is BoundedPlan {
  return 'streamed' in plan;
}

/** One action on a bounded command. */
export function boundedPlan(
  target: ExecTarget,
  { client, limits, commands, bodyTimeoutMs }: BoundedParts,
): BoundedPlan {
  const scopeOf = (call: Call, caller: Caller): ExecScope => ({
    callerKey: execKeyOf(caller),
    ref: target.instance.ref,
    component: call.objectAddress.component ?? '',
    verb: target.verb,
  });

  const runStreamed = async (call: Call, caller: Caller, process: Plan | undefined): Promise<void> => {
    const handshake = checkExecHandshake(call.head, call.objectAddress.query);
    const { argv, workdir } = handshake;
    // From here on a refusal is the session's last message, which kubectl prints as it is.
    const run = new StreamedRun(call, handshake, replicaHeaders(target.route));
    checkArguments(argv);
    const source = process && (await syncedSource(client, process, call));
    const { message } = toAgentMessage(
      { action: 'run', argv, workdir, ...source },
      undefined,
      scopeOf(call, caller),
    );
    call.noteActivity();
    if (call.isOpen) await run.run(commands.agentFor(call, target), message as AgentStart);
  };

  return {
    type: 'exec',
    serve(call, caller) {
      const exec = new Exec(call, scopeOf(call, caller), commands.agentFor(call, target));
      return limits.asExec(caller, () => exec.serve(bodyTimeoutMs));
    },
    streamed: (process) => ({
      type: 'exec',
      serve: (call, caller) => limits.asExec(caller, () => runStreamed(call, caller, process)),
      ...target,
    }),
    ...target,
  };
}

function checkArguments(argv: readonly string[]): void {
  if (argv.length <= MAX_ARGUMENTS && argv.every((each) => Buffer.byteLength(each) <= MAX_ARGUMENT_BYTES))
    return;
  const bound = `at most ${MAX_ARGUMENTS} arguments, of ${MAX_ARGUMENT_BYTES} bytes each`;
  throw new Refusal(400, 'parse', `a command here has ${bound}; a longer one needs ${NEEDS_SESSION}`);
}

/** The revision and digest that the `process` verb reports. Faros' agent requires them. */
async function syncedSource(client: HttpClient, { verb, route }: Plan, call: Call): Promise<object> {
  if (verb?.type !== 'http' || !route) return {};
  const endpoint = route.next();
  const fetched = await fetchWhole(client, endpoint, {
    method: 'GET',
    target: endpoint.basePath + verb.upstreamPath,
    headers: withCredentials([], route.token, endpoint),
    timeoutMs: AGENT_TIMEOUT_MS,
    maxAnswerBytes: MAX_STATUS_BYTES,
    meter: call,
  });
  const status = fetched.type === 'answer' ? jsonIn(fetched.body.toString()) : undefined;
  // The verb may be the app's own. What it answers is no fault of the caller's.
  return {
    sourceRevision: sourceFields.sourceRevision.safeParse(field(status, 'sourceRevision')).data,
    sourceDigest: sourceFields.sourceDigest.safeParse(field(status, 'sourceDigest')).data,
  };
}
