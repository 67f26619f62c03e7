import { finished } from 'node:stream/promises';
import { z } from 'zod';
import type { Client } from '../../client/client.js';
import { hasStatus } from '../../client/errors.js';
import { checkWorkdir, type Located, MAY_GO_ON } from '../../client/offers.js';
import { BOUNDED_ONLY } from '../../client/spawn.js';
import { MAX_TIMEOUT_SECONDS } from '../../contract/exec.js';
import type { ExecResult } from '../../protocol/exec-result.js';
import { MAX_BYTES, showOutput, Tail } from './output.js';
import { failure, type Result, RUNS, type Tool, timeLimit, timeoutSeconds, tool } from './tool.js';

const END_IS_MISSING =
  "This is NOT the output's end: this workload keeps only the start of a long output. To see the end, run it again with `2>&1 | tail -n 100`.";

export const commandInput = {
  command: z.string().min(1).optional().describe('A line for `sh -c`, such as "CI=1 npm test".'),
  argv: z
    .array(z.string())
    .min(1)
    .optional()
    .describe('In place of command: a program and its arguments, which no shell reads.'),
  workdir: z.string().optional().describe('Where to run it, relative to the working directory.'),
};

export function argvOf({ command, argv }: { command?: string; argv?: string[] }): string[] {
  if (command !== undefined && !argv) return ['sh', '-c', command];
  if (argv && command === undefined) return argv;
  throw new Error('give either command or argv');
}

interface Run {
  readonly client: Client;
  readonly offer: Located;
  readonly argv: readonly string[];
  readonly workdir: string | undefined;
  readonly seconds: number;
  readonly signal: AbortSignal;
  readonly output: Tail;
}

export function runTool(client: Client, offer: Located): Tool {
  const { interactive, pods } = offer.summary;
  const atTheLimit = pods ? 'stop waiting; the command may go on' : 'end the command';
  return tool(
    'run_command',
    {
      title: 'Run a command',
      description: `Runs a command in the workload and waits for it. Gives its exit code, and the last ${MAX_BYTES / 1024} KiB of stdout and stderr together. It has no stdin and no terminal. Each call is a new process, so cd and variables do not carry over.`,
      annotations: RUNS,
      input: {
        ...commandInput,
        timeoutSeconds: timeoutSeconds(interactive ? undefined : boundedSeconds(offer)).describe(
          `When to ${atTheLimit}.`,
        ),
      },
    },
    async ({ workdir, timeoutSeconds: seconds, ...given }, signal) => {
      checkWorkdir(offer, workdir);
      const run = { client, offer, argv: argvOf(given), workdir, seconds, signal, output: new Tail() };
      // What was printed before a cut is worth having too.
      const { head, isError } = await (interactive ? inSession(run) : bounded(run)).catch(failure);
      const { notes, body } = showOutput(run.output);
      return { head: [...head, ...notes], body, isError };
    },
  );
}

/** Only a session carries a long output to its end. */
async function inSession(run: Run): Promise<Result> {
  const { client, offer, argv, workdir, seconds, output } = run;
  const limit = timeLimit(seconds, run.signal);
  const warnings: string[] = [];
  const onWarning = (warning: string): number => warnings.push(warning);
  const command = await client
    .spawn(offer.ref, argv, { workdir, signal: limit.signal, onWarning })
    .catch((error: unknown) => (hasStatus(error, ...BOUNDED_ONLY) ? undefined : Promise.reject(error)));
  if (!command) return bounded(run);
  // Only now, so that a wait for a wake does not count.
  limit.start();
  try {
    // Each is decoded by itself, so that neither lands inside a character of the other.
    const outputs = [command.stdout, command.stderr].map((stream) =>
      finished(stream.setEncoding('utf8').on('data', (text: string) => output.add(text))),
    );
    await Promise.allSettled(outputs);
    const exitCode = await command.exited;
    return { head: [endingOf({ state: exitCode === 0 ? 'succeeded' : 'failed', exitCode }), ...warnings] };
  } catch (error) {
    if (!limit.hasExpired()) throw error;
    return { head: [timedOut(seconds), offer.summary.pods && MAY_GO_ON, ...warnings] };
  } finally {
    limit.clear();
  }
}

async function bounded({ client, offer, argv, workdir, seconds, signal, output }: Run): Promise<Result> {
  const timeoutSeconds = Math.min(seconds, boundedSeconds(offer));
  const result = await client.exec(offer.ref, argv, { workdir, timeoutSeconds, signal });
  // Their order is not known, and an error is more often on stderr.
  output.add((result.stdout ?? '') + (result.stderr ?? ''));
  const ending = result.state === 'timed_out' ? timedOut(timeoutSeconds) : endingOf(result);
  return { head: [ending, result.message, result.truncated && END_IS_MISSING] };
}

function boundedSeconds({ summary }: Located): number {
  return summary.maxTimeoutSeconds || MAX_TIMEOUT_SECONDS;
}

function timedOut(seconds: number): string {
  return `Timed out after ${seconds} s.`;
}

export function endingOf({ state, exitCode }: Pick<ExecResult, 'state' | 'exitCode'>): string {
  if (state === 'running' || state === 'queued') return 'Still running.';
  if (state === 'canceled') return 'Stopped.';
  if (state === 'timed_out') return 'Timed out.';
  // Some agents report a failure with code 0.
  return state === 'failed' && !exitCode ? 'Failed, with no exit code.' : `Exit code ${exitCode ?? 0}.`;
}
