import { isUtf8 } from 'node:buffer';
import type { Caller } from '../../contract/caller.js';
import { field } from '../../contract/dot-path.js';
import { Refusal } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
import type { Plan } from '../../core/call/plan.js';
import { replicaHeaders } from '../../core/relay/notices.js';
import type { ByteStream } from '../../http/byte-stream.js';
import { WebSocketEnd } from '../../http/websocket/websocket-end.js';
import { CHANNEL, type ExecEnding, endingIn } from '../../protocol/channels.js';
import { COMMAND_ACTIONS } from '../../protocol/commands.js';
import type { AgentStart } from '../../protocol/exec.js';
import type { ExecResult } from '../../protocol/exec-result.js';
import { ByteCollector } from '../../support/byte-collector.js';
import { clock } from '../../support/clock.js';
import {
  boundedAction,
  byChannel,
  type CommandRunner,
  type ExecParts,
  type ExecTarget,
  readExecBody,
} from '../exec/index.js';

type Outcome = Omit<ExecResult, 'sessionID' | 'requestID'>;

/** Bounded exec's `run`, with no agent: one connection for the length of the command. */
export function runPlan(target: ExecTarget, runner: CommandRunner, parts: ExecParts): Plan {
  return {
    type: 'exec',
    // So that it is rechecked. It has its own timeout.
    hasNoDeadline: true,
    serve: (call, caller) => parts.limits.asExec(caller, () => serveRun(call, caller, target, runner, parts)),
    ...target,
  };
}

async function serveRun(
  call: Call,
  caller: Caller,
  target: ExecTarget,
  runner: CommandRunner,
  parts: ExecParts,
): Promise<void> {
  const left = new AbortController();
  call.upstream = { release: () => left.abort() };
  const body = await readExecBody(call, parts, left.signal);
  checkNeedsNoAgent(body);
  const { message } = boundedAction(body, call, caller, target);
  const start = message as AgentStart;
  const { sessionID, requestID, argv, workDir } = start;
  call.noteActivity();
  const facts = { session: sessionID, interactive: false };
  const opening = runner.open(call, { argv, stdin: false, tty: false, workdir: workDir });
  const { stream, record } = await parts.log.opened(call, facts, argv, opening);
  const outcome = await collect(stream, start, call, left.signal, runner);
  record.finish(outcome);
  const result: ExecResult = { sessionID, requestID, ...outcome };
  const headers = ['Content-Type', 'application/json', ...replicaHeaders(target.route)];
  if (call.isOpen) call.respond(200, headers, JSON.stringify(result));
}

function checkNeedsNoAgent(body: unknown): void {
  const action = field(body, 'action');
  if (action === 'start' || action === 'poll' || action === 'cancel' || COMMAND_ACTIONS.includes(action))
    throw new Refusal(400, 'contract', `"${action}" needs the agent, which this container lacks; use "run"`);
  if (field(body, 'sourceRevision') || field(body, 'sourceDigest'))
    throw new Refusal(
      400,
      'contract',
      'sourceRevision and sourceDigest need the agent, which this container lacks',
    );
}

/** Output past the bound is read and dropped, so that the command can finish. */
function collect(
  stream: ByteStream,
  { timeoutMs, maxOutputBytes }: AgentStart,
  call: Call,
  left: AbortSignal,
  runner: CommandRunner,
): Promise<Outcome> {
  const [stdout, stderr] = [new ByteCollector(call), new ByteCollector(call)];
  let truncated: true | undefined;
  let isOver = false;
  return new Promise((resolve) => {
    const finish = (ending: Outcome): void => {
      if (isOver) return;
      isOver = true;
      clock.clear(timer);
      socket.destroy();
      resolve({ ...ending, ...outputOf(stdout.take(), stderr.take(), truncated) });
    };
    const cut = (state: Outcome['state']): void => finish({ state, message: runner.onCut });
    const timer = clock.setTimeout(cut, timeoutMs, 'timed_out');
    const reader = byChannel({
      onStream(channel, bytes) {
        const room = isOver ? 0 : maxOutputBytes - stdout.length - stderr.length;
        if (bytes.length > room) truncated = true;
        if (room > 0) (channel === CHANNEL.stderr ? stderr : stdout).append(bytes.subarray(0, room));
        return true;
      },
      onControl: (channel, status) =>
        channel === CHANNEL.status && finish(outcomeOf(endingIn(`${status}`), runner)),
      onMalformed: () => cut('failed'),
      onDrain() {},
      onClose: () =>
        finish({ state: 'failed', message: `the connection to the Pod was cut; ${runner.onCut}` }),
    });
    const socket = new WebSocketEnd('client', stream, reader);
    socket.start();
    if (left.aborted) cut('canceled');
    left.addEventListener('abort', () => cut('canceled'));
  });
}

function outcomeOf(ending: ExecEnding, runner: CommandRunner): Outcome {
  if ('failure' in ending) return { state: 'failed', message: runner.explain?.(ending.failure) };
  return { state: ending.exitCode === 0 ? 'succeeded' : 'failed', exitCode: ending.exitCode };
}

function outputOf(stdout: Buffer, stderr: Buffer, truncated: true | undefined): Partial<Outcome> {
  // The bound may fall inside a character, which is then left out.
  const text = (bytes: Buffer): string =>
    new TextDecoder('utf-8', { ignoreBOM: true }).decode(bytes, { stream: truncated });
  const isDamaged = (bytes: Buffer): boolean => !isUtf8(bytes) && text(bytes).includes('\ufffd');
  return {
    stdout: text(stdout) || undefined,
    stderr: text(stderr) || undefined,
    truncated,
    invalidUtf8: isDamaged(stdout) || isDamaged(stderr) || undefined,
  };
}
