import { singleQuoted } from './options.js';

// What runs in the workload in place of an sshd. It needs only a POSIX sh, since there may be no agent.

/** A terminal takes lines of 4095 bytes, and a byte is written with four. */
const PIECE_BYTES = 512;

const GREET = 'read -r _l 2>/dev/null </proc/$$/stat; echo "$$ $_l"';
const GREETING = /^(\d+) (?:\d+ \(.*\)(?: \S+){19} (\d+) .*)?\r?\n/m;

/** A pid alone may be another process's by now, or in another Pod. */
export interface ProcessId {
  readonly pid: string;
  /** Empty where there is no /proc. */
  readonly startTime: string;
}

export interface Terminal {
  readonly columns: number;
  readonly rows: number;
}

export interface Login {
  /** For the shell's `-c`. Without it, the shell is a login shell. */
  readonly line: string | undefined;
  readonly terminal: Terminal | undefined;
  readonly variables: ReadonlyMap<string, string>;
}

/**
 * It prints which process it is, and then runs the lines of `loginScript` from its stdin.
 * So the command's record has the user's line, and none of their variables.
 */
export function loginArgv({ line, terminal }: Login): string[] {
  const quiet = terminal ? 'stty -echo 2>/dev/null; ' : '';
  return [
    'sh',
    '-c',
    `${quiet}${GREET}; while read -r _l; do eval "$_l"; done`,
    'ssh',
    ...(line === undefined ? [] : [line]),
  ];
}

/** Once the output has the line that `loginArgv` prints: what it says, and the output without it. */
export function greetingIn(output: Buffer): { process: ProcessId; rest: Buffer } | undefined {
  const found = GREETING.exec(output.toString('latin1'));
  if (!found) return undefined;
  const [line, pid = '', startTime = ''] = found;
  const rest = Buffer.concat([output.subarray(0, found.index), output.subarray(found.index + line.length)]);
  return { process: { pid, startTime }, rest };
}

/** Its last line becomes the user's shell, which gets the rest of stdin. */
export function loginScript({ line, terminal, variables }: Login): string {
  const lines = [
    '_i=$(id -u 2>/dev/null) _s=',
    '[ -r /etc/passwd ] && while IFS=: read -r _n _ _u _ _ _h _s; do [ "$_u" = "$_i" ] && break; _s=; done </etc/passwd',
    // biome-ignore lint/suspicious/noTemplateCurlyInString: it is the shell's
    '[ "$_s" ] && export USER="${USER:-$_n}" LOGNAME="${LOGNAME:-$_n}" HOME="${HOME:-$_h}"',
    'case $_s in "" | */nologin | */false) _s=$SHELL ;; esac',
    'case $_s in */nologin | */false) _s= ;; esac',
    '[ -x "$_s" ] || _s=$(command -v sh)',
    'export SHELL="$_s"',
    // Before the variables, one of which may be PATH.
    terminal ? '_t=$(command -v stty)' : '',
    ...[...variables].flatMap(([name, value]) => exportLines(name, value)),
  ];
  const shown = terminal ? `"$_t" echo cols ${terminal.columns} rows ${terminal.rows} 2>/dev/null; ` : '';
  return [...lines, `${shown}exec "$_s" ${line === undefined ? '-l' : '-c "$1"'}`, ''].join('\n');
}

/** Anything but plain text is spelt in octal, since a terminal would act on a control character. */
function exportLines(name: string, value: string): string[] {
  if (value.length <= PIECE_BYTES && /^[ -~]*$/.test(value)) return [`export ${name}=${singleQuoted(value)}`];
  const bytes = Buffer.from(value);
  const lines = ['unset _v'];
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
    const octal = [...bytes.subarray(at, at + PIECE_BYTES)].map(
      (byte) => `\\${byte.toString(8).padStart(3, '0')}`,
    );
    // The dot keeps a line feed at the end.
    lines.push(`_p=$(printf '${octal.join('')}.'); _v=$_v\${_p%.}`);
  }
  return [...lines, `export ${name}="$_v"`];
}

/** Fails unless the process is still there. In proc_pid_stat(5), the session is 4th after the name, and the start 20th. */
const FIND = [
  // biome-ignore lint/suspicious/noTemplateCurlyInString: it is the shell's
  'stat() { read -r s <"$1/stat" && set -- ${s##*) } && session=$4 start=${20}; }',
  'stat "/proc/$1" && [ "$start" = "$2" ] || exit',
];

const KILL = [...FIND, 'kill -s "$3" -- "-$1" || kill -s "$3" "$1"'];

const HANG_UP = [
  ...FIND,
  'own=$session all=$1',
  'for p in /proc/[0-9]*; do stat "$p" && [ "$session" = "$own" ] && for f in 0 1 2',
  // biome-ignore lint/suspicious/noTemplateCurlyInString: it is the shell's
  'do [ "$p/fd/$f" -ef "/proc/$1/fd/$f" ] && ! [ "$p/fd/$f" -ef /dev/null ] && all="$all ${p#/proc/}"; done; done',
  'kill -s HUP $all; exit 0',
];

/** To the command's process group, as sshd sends it. */
export function killArgv({ pid, startTime }: ProcessId, signal: string): string[] {
  return ['sh', '-c', KILL.join('; '), 'ssh-signal', pid, startTime, signal];
}

/**
 * Sends SIGHUP to the command, and to each process of its Unix session that still has one of its three streams.
 * A server that was started in the background with streams of its own is left, as under sshd.
 */
export function hangUpArgv({ pid, startTime }: ProcessId): string[] {
  return ['sh', '-c', HANG_UP.join('; '), 'ssh-hang-up', pid, startTime];
}
