import { field, jsonIn, listAt, textAt } from '../contract/dot-path.js';

// Kubernetes' protocol for a command's streams: each WebSocket message begins with its channel's number.

/** In order of preference. Only the first can close stdin. */
export const EXEC_PROTOCOLS = ['v5.channel.k8s.io', 'v4.channel.k8s.io'] as const;

/** A message on `close` holds the number of the channel that has ended. `control` is only in Sluice's own protocol. */
export const CHANNEL = {
  stdin: 0,
  stdout: 1,
  stderr: 2,
  status: 3,
  resize: 4,
  control: 5,
  close: 255,
} as const;

const MAX_MESSAGE_LENGTH = 1024;

/** How a command ended: with its code, or with the reason why there is none. */
export type ExecEnding = { readonly exitCode: number } | { readonly failure: string };

/** The last message of a session, as a Kubernetes `Status`. */
export function statusOf(ending: ExecEnding): string {
  if ('failure' in ending)
    return JSON.stringify({ metadata: {}, status: 'Failure', message: ending.failure });
  if (ending.exitCode === 0) return JSON.stringify({ metadata: {}, status: 'Success' });
  return JSON.stringify({
    metadata: {},
    status: 'Failure',
    message: `command terminated with exit code ${ending.exitCode}`,
    reason: 'NonZeroExitCode',
    details: { causes: [{ reason: 'ExitCode', message: String(ending.exitCode) }] },
  });
}

/** Whatever is not plainly a success or an exit code is a failure. */
export function endingIn(text: string): ExecEnding {
  const status = jsonIn(text);
  if (field(status, 'status') === 'Success') return { exitCode: 0 };
  const cause = listAt(status, 'details.causes').find((each) => field(each, 'reason') === 'ExitCode');
  const exitCode = Number(textAt(cause, 'message'));
  if (Number.isInteger(exitCode) && exitCode > 0 && exitCode < 256) return { exitCode };
  return {
    failure: textAt(status, 'message')?.slice(0, MAX_MESSAGE_LENGTH) || 'the command ended in an unknown way',
  };
}

/** What the query of an exec WebSocket asks for. */
export interface ExecQuery {
  readonly argv: readonly string[];
  readonly stdin: boolean;
  readonly tty: boolean;
  readonly workdir: string | undefined;
}

export function parseExecQuery(query: string): ExecQuery {
  const parameters = new URLSearchParams(query);
  return {
    argv: parameters.getAll('command'),
    stdin: isTrue(parameters.get('stdin')),
    tty: isTrue(parameters.get('tty')),
    workdir: parameters.get('workdir') ?? undefined,
  };
}

/** With its `?`. No `;` is left raw, since the API server drops such a parameter. */
export function formatExecQuery({ argv, stdin, tty, workdir }: ExecQuery): string {
  const parameters = new URLSearchParams(argv.map((argument): [string, string] => ['command', argument]));
  if (stdin) parameters.set('stdin', 'true');
  if (tty) parameters.set('tty', 'true');
  if (workdir !== undefined) parameters.set('workdir', workdir);
  return `?${parameters}`;
}

/** As the API server reads a flag. Python's client spells it `True`. */
export function isTrue(value: string | null): boolean {
  return value !== null && !/^(?:false|0|)$/i.test(value);
}
