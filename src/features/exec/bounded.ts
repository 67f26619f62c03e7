import { type Caller, execKeyOf } from '../../contract/caller.js';
import { field, jsonIn } from '../../contract/dot-path.js';
import { Refusal } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
import type { Plan } from '../../core/call/plan.js';
import { fetchWhole } from '../../core/relay/fetch-whole.js';
import { withCredentials } from '../../core/relay/headers.js';
import { replicaHeaders } from '../../core/relay/notices.js';
import { readWholeBody } from '../../core/relay/request-body.js';
import type { HttpClient } from '../../http/client.js';
import { parseJson, sourceFields } from '../../protocol/body.js';
import { CHANNEL, type ExecEnding } from '../../protocol/channels.js';
import { COMMAND_ACTIONS } from '../../protocol/commands.js';
import {
  type AgentStart,
  type ExecScope,
  MAX_ARGUMENT_BYTES,
  MAX_ARGUMENTS,
  MAX_EXEC_BODY_BYTES,
  toAgentMessage,
} from '../../protocol/exec.js';
import type { ExecResult } from '../../protocol/exec-result.js';
import { AGENT_TIMEOUT_MS } from './agent-answers.js';
import { commandAction } from './command-actions.js';
import { ExecRun } from './exec-run.js';
import { checkExecHandshake, ExecSocket } from './exec-socket.js';
import type { ExecParts, ExecTarget } from './parts.js';

const MAX_STATUS_BYTES = 64 * 1024;
const NEEDS_SESSION = 'the component in the annotation sluice.dev/interactive';
const FOR_CP = `such output, and kubectl cp, need ${NEEDS_SESSION}`;
/** What an agent puts in place of bytes that are not UTF-8. Faros' does so without saying. */
const REPLACEMENT = '\ufffd';

interface BoundedPlan extends Plan {
  /** The same command behind a WebSocket. `process` is the verb that reports the synced source. */
  streamed(process: Plan | undefined): Plan;
}

export function isBounded(plan: Plan): plan is BoundedPlan {
  return 'streamed' in plan;
}

/** One action on a bounded command. */
export function boundedPlan(target: ExecTarget, parts: ExecParts): BoundedPlan {
  const { limits } = parts;
  return {
    type: 'exec',
    serve: (call, caller) => limits.asExec(caller, () => serveJson(call, caller, target, parts)),
    streamed: (process) => ({
      type: 'exec',
      serve: (call, caller) =>
        limits.asExec(caller, () => serveStreamed(call, caller, target, parts, process)),
      ...target,
    }),
    ...target,
  };
}

async function serveJson(call: Call, caller: Caller, target: ExecTarget, parts: ExecParts): Promise<void> {
  if (call.objectAddress.query !== '' && !target.instance.contract.pods)
    throw new Refusal(
      400,
      'parse',
      'exec takes no query here; only a kind or a Template with pods has containers',
    );
  const agent = parts.commands.agentFor(call, target);
  const run = new ExecRun(agent);
  const answer = (result: object | undefined): void => {
    if (result && call.isOpen && call.status === 0) call.respondJson(200, JSON.stringify(result));
  };
  call.upstream = { release: () => run.abandoned.abort(), handOver: () => answer(run.handOver()) };
  const body = await readExecBody(call, parts, run.abandoned.signal);
  if (COMMAND_ACTIONS.includes(field(body, 'action'))) {
    call.noteActivity();
    return answer(await commandAction(body, { call, caller, target, parts }));
  }
  const { message, wait } = boundedAction(body, call, caller, target);
  call.noteActivity();
  const isRun = wait && message.action === 'start';
  answer(await (isRun ? run.toEnd(message) : agent.send(message, AGENT_TIMEOUT_MS)));
}

/** Abort `signal` when the caller leaves. */
export async function readExecBody(call: Call, { config }: ExecParts, signal: AbortSignal): Promise<unknown> {
  return parseJson(await readWholeBody(call, MAX_EXEC_BODY_BYTES, config.limits.headSeconds * 1000, signal));
}

export function boundedAction(
  body: unknown,
  call: Call,
  caller: Caller,
  target: ExecTarget,
): ReturnType<typeof toAgentMessage> {
  // Headers are read as Latin-1, and the key must compare equal to a requestID in UTF-8.
  const key = Buffer.from(call.head.headers.get('idempotency-key') ?? '', 'latin1').toString();
  return toAgentMessage(body, key, scopeOf(call, caller, target));
}

/** So that `kubectl exec` also works where there is no interactive exec. */
async function serveStreamed(
  call: Call,
  caller: Caller,
  target: ExecTarget,
  { client, commands }: ExecParts,
  process: Plan | undefined,
): Promise<void> {
  const handshake = checkExecHandshake(call.head, call.objectAddress.query);
  const { argv, workdir } = handshake;
  const run = new ExecRun(commands.agentFor(call, target));
  const release = (): void => run.abandoned.abort();
  call.upstream = { release, interrupt: (cause) => socket.interrupt(cause) };
  // From here on a refusal is the session's last message, which kubectl prints as it is.
  const socket = new ExecSocket(call, handshake, replicaHeaders(target.route), {
    onStream: () => true,
    onControl() {},
    // The contract bounds the output, so nothing need be held back.
    onDrain() {},
    onClose: release,
  });
  socket.webSocket.start();
  checkArguments(argv);
  const request = {
    action: 'run',
    argv,
    workdir,
    ...(process && (await syncedSource(client, process, call))),
  };
  const start = toAgentMessage(request, undefined, scopeOf(call, caller, target)).message as AgentStart;
  call.noteActivity();
  if (!call.isOpen) return;

  const shown = { stdout: 0, stderr: 0 };
  const show = (result: ExecResult): void => {
    for (const stream of ['stdout', 'stderr'] as const) {
      // Nothing damaged is sent: kubectl cp exits as soon as it has what looks like a whole archive.
      const [intact = ''] = (result[stream] ?? '').split(REPLACEMENT, 1);
      const fresh = intact.slice(shown[stream]);
      shown[stream] += fresh.length;
      if (fresh) socket.send(CHANNEL[stream], Buffer.from(fresh));
    }
  };
  const result = await run.toEnd(start, show);
  show(result);
  socket.end(endingOf(result, start));
}

function scopeOf(call: Call, caller: Caller, { instance: { ref }, verb }: ExecTarget): ExecScope {
  return { callerKey: execKeyOf(caller), ref, component: call.objectAddress.component ?? '', verb };
}

/** Output that is not whole must never look like success: `kubectl cp` would save a corrupt file. */
function endingOf(result: ExecResult, { timeoutMs, maxOutputBytes }: AgentStart): ExecEnding {
  const { state, exitCode = 0, stdout = '', stderr = '' } = result;
  if (state === 'timed_out') return { failure: `the command timed out after ${timeoutMs / 1000} s` };
  if (state === 'canceled') return { failure: 'the command was canceled' };
  if (result.truncated) return { failure: `the output was cut at ${maxOutputBytes} bytes; ${FOR_CP}` };
  if (result.invalidUtf8 || (stdout + stderr).includes(REPLACEMENT))
    return { failure: `the output was not UTF-8 text, so it stops there; ${FOR_CP}` };
  // Some agents report a failure with code 0, or with one that would wrap around to it.
  return { exitCode: exitCode & 0xff || (state === 'succeeded' && exitCode === 0 ? 0 : 1) };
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
