import { Refusal } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
import { type AccessLog, roundMs, subjectOf } from '../../core/telemetry/access-log.js';
import { cutArguments } from '../../protocol/commands.js';
import type { ExecState } from '../../protocol/exec-result.js';
import { clock } from '../../support/clock.js';

/** A command may be far longer, and a few such lines would crowd every other record out of the log. */
const MAX_ARGV_BYTES = 16 * 1024;

export interface CommandEnding {
  readonly state: ExecState;
  readonly exitCode?: number | undefined;
}

interface CommandFacts {
  readonly session?: string;
  /** The id under which an agent keeps it. */
  readonly command?: string;
  readonly interactive: boolean;
}

/** A command whose start is recorded. It keeps nothing of the call alive. */
export interface RecordedCommand {
  readonly user: Promise<string | undefined>;
  readonly fields: ReturnType<typeof subjectOf> & CommandFacts;
  /** Roughly what its arguments hold in memory. */
  readonly bytes: number;
  finish(ending: CommandEnding): void;
}

/** The records of commands: who ran what, and how it ended. */
export class CommandLog {
  constructor(
    private readonly accessLog: AccessLog,
    private readonly keepsArguments: boolean,
  ) {}

  /** A start is `unconfirmed` if the agent gave no answer, so that the command may not have started. */
  start(
    call: Call,
    facts: CommandFacts,
    argv: readonly string[],
    notes?: { unconfirmed: true },
  ): RecordedCommand {
    const { accessLog } = this;
    const user = accessLog.userOf(call);
    const fields = structuredClone({ ...subjectOf(call), ...facts });
    const command = structuredClone(
      cutArguments(this.keepsArguments ? argv : argv.slice(0, 1), MAX_ARGV_BYTES),
    );
    const { startedAt } = call;
    accessLog.add('exec', user, { event: 'start', ...fields, ...command, ...notes });
    return {
      user,
      fields,
      bytes: command.argv.reduce((sum, argument) => sum + 32 + 2 * argument.length, 0),
      finish({ state, exitCode }) {
        const durationMs = roundMs(clock.now() - startedAt);
        accessLog.add('exec', user, { event: 'finish', ...fields, ...command, state, exitCode, durationMs });
      },
    };
  }

  /** Records the start of a command that runs once its connection opens. */
  async opened<Stream>(
    call: Call,
    facts: CommandFacts,
    argv: readonly string[],
    opening: Promise<Stream>,
  ): Promise<{ stream: Stream; record: RecordedCommand }> {
    const stream = await opening.catch((error: unknown) => {
      if (error instanceof Refusal && (error.code === 502 || error.code === 504))
        this.start(call, facts, argv, { unconfirmed: true });
      throw error;
    });
    return { stream, record: this.start(call, facts, argv) };
  }

  /** For a command that another replica started, so that its arguments and its duration are not known here. */
  resume(call: Call, facts: CommandFacts): RecordedCommand {
    const { accessLog } = this;
    const user = accessLog.userOf(call);
    const fields = structuredClone({ ...subjectOf(call), ...facts });
    const finish = ({ state, exitCode }: CommandEnding): void =>
      accessLog.add('exec', user, { event: 'finish', ...fields, state, exitCode });
    return { user, fields, bytes: 0, finish };
  }
}
