import type { IncomingMessage } from 'node:http';
import type { IndexedContainer, InstanceIndex } from '../../protocol/index-document.js';
import { CONTAINER_HEADER, REPLICA_HEADER } from '../../protocol/replicas.js';
import { hasStatus } from '../errors.js';
import { chunksOf } from '../logs.js';
import { type LogOutput, LogPosition, Replay, Splitter } from './log-position.js';

/** A proxy can make a cut look like an end. So a log has ended only when this many reads in a row add nothing. */
const QUIET_ENDS = 2;
/** A long log is read again from this many lines before its end, and from its top only if that is too few. */
const RECENT_LINES = 1000;
const GAP = 'the container has restarted, or its log was rotated; lines may have been missed';

export type LogQuery = Record<string, string | number | boolean | undefined>;

export interface Following {
  readonly output: LogOutput;
  request(log: ContainerLog, query: LogQuery): Promise<IncomingMessage>;
  onMissed(cause: string): void;
}

/** The log of one container of one Pod, through cuts and restarts. */
export class ContainerLog {
  hasBegun = false;
  /** Whether its latest answer was not cut. */
  hasEnded = false;
  /** Whether the container is done, and all of its log has been given. */
  isFinished = false;
  /** Reads in a row that ended with nothing new. */
  quietEnds = 0;
  private hasFollowed = false;
  /** Whether the run was known to be over, and read to its end, when this read began. */
  private wasDrained = false;
  private position: LogPosition | undefined;
  private restarts: number | undefined;

  /** The gateway chooses a replica and a container that are not given. Its first answer then fixes both. */
  constructor(
    private readonly following: Following,
    public replica: string | undefined,
    public container: string | undefined,
    private readonly tailLines: number | undefined,
  ) {}

  /** Gives what is new, until an answer ends. `index` is from before the call. */
  async *read(index: InstanceIndex): AsyncGenerator<Buffer> {
    this.wasDrained = this.quietEnds > 0;
    this.position ??= await this.findStart(index);
    const restarts = this.statusIn(index)?.restarts ?? 0;
    // A new run that prints nothing shows only in the index.
    if (restarts > (this.restarts ?? restarts)) {
      yield* this.readPrevious(this.position, index);
      this.restarts = restarts;
    }
    yield* this.replay(this.position, 'follow', index);
    this.isFinished = this.quietEnds >= QUIET_ENDS && this.statusIn(index)?.finished === true;
  }

  private statusIn({ pods }: InstanceIndex): IndexedContainer | undefined {
    const pod = pods?.find(({ replica }) => replica === this.replica);
    return pod?.containers.find(({ name }) => name === (this.container ?? pod.defaultContainer));
  }

  /** A follow with `tailLines` would not tell what lies before its first line, which a later read must skip. */
  private async findStart(index: InstanceIndex): Promise<LogPosition> {
    const { tailLines } = this;
    const position = new LogPosition();
    if (tailLines !== undefined)
      await position.moveToTail(
        await this.open({ tailLines: tailLines + RECENT_LINES + 1 }, index),
        tailLines,
      );
    return position;
  }

  /** The rest of the run before this one. Gives whether the position is now at its end. */
  private async *readPrevious(position: LogPosition, index: InstanceIndex): AsyncGenerator<Buffer, boolean> {
    let hasArrived = false;
    try {
      for (this.quietEnds = 0; this.quietEnds < QUIET_ENDS; )
        if (yield* this.replay(position, 'previous', index)) hasArrived = true;
    } catch (error) {
      // There is no such run.
      if (!hasStatus(error, 400)) throw error;
    }
    this.quietEnds = 0;
    this.hasEnded = false;
    return hasArrived;
  }

  /** Gives what one answer has after the position, and then whether it came that far. */
  private async *replay(
    position: LogPosition,
    option: 'follow' | 'previous',
    index: InstanceIndex,
    tailLines = position.depth >= RECENT_LINES ? RECENT_LINES : Infinity,
  ): AsyncGenerator<Buffer, boolean> {
    const { output } = this.following;
    const isWhole = tailLines === Infinity;
    const fromTop = (): AsyncGenerator<Buffer, boolean> => this.replay(position, option, index, Infinity);
    const chunks = await this.open({ tailLines: isWhole ? undefined : tailLines, [option]: true }, index);
    // With no line to go by, a restart shows only in there being a previous run where there was none.
    const isBlind = this.hasFollowed && this.restarts === 0;
    this.hasFollowed = true;
    const splitter = new Splitter();
    let replay = new Replay(position);
    let isQuiet = true;
    reading: for await (const chunk of chunks) {
      for (const piece of splitter.split(chunk)) {
        if (!isWhole && replay.cannotArrive(piece, tailLines)) break reading;
        let isBridged = false;
        // Only now is it sure that the run before this answer's has ended.
        if (option === 'follow' && (replay.isGap(piece) || (isBlind && piece.line && !position.line))) {
          isBridged = yield* this.readPrevious(position, index);
          replay = Object.assign(new Replay(position), { skipped: replay.skipped });
        }
        if (replay.isGap(piece) && !isBridged && !this.wasDrained) this.following.onMissed(GAP);
        if (replay.isGap(piece) && replay.skipped > 0) {
          // Those were new too, with times from a clock that was set back.
          position.rewind();
          this.hasFollowed = false;
          return yield* fromTop();
        }
        replay.take(piece, output);
      }
      const text = output.flush();
      if (text.length === 0) continue;
      isQuiet = false;
      this.quietEnds = 0;
      yield text;
    }
    if (!isWhole && !replay.hasArrived) return yield* fromTop();
    this.hasEnded = true;
    if (isQuiet) this.quietEnds++;
    return replay.hasArrived;
  }

  private async open(query: LogQuery, index: InstanceIndex): Promise<AsyncIterable<Buffer>> {
    const response = await this.following.request(this, { timestamps: true, ...query });
    const header = (name: string): string | undefined => response.headers[name.toLowerCase()]?.toString();
    this.replica = header(REPLICA_HEADER) ?? this.replica;
    this.container = header(CONTAINER_HEADER) ?? this.container;
    this.restarts ??= this.statusIn(index)?.restarts ?? 0;
    this.hasBegun = true;
    this.hasEnded = false;
    return chunksOf(response);
  }
}
