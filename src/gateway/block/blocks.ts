import type { Config } from '../../config/load.js';
import type { LookupLimiter } from '../../decision/lookup-limiter.js';
import { Memberships } from '../../decision/memberships.js';
import type { StreamRechecker } from '../../decision/stream-rechecker.js';
import type { UserNames } from '../../decision/user-names.js';
import type { Source } from '../../sources/source.js';
import { clock } from '../../support/clock.js';
import type { OpenCalls } from '../limits/open-calls.js';
import type { RunningCommands } from '../running-commands.js';
import type { BlockFile } from './block-file.js';
import { BlockedCallers } from './blocked-callers.js';
import { BlockedObjects } from './blocked-objects.js';

const SWEEP_MS = 250;

export interface BlocksParts {
  readonly config: Config;
  readonly file: BlockFile | undefined;
  readonly source: Pick<Source, 'authorizer' | 'store'>;
  readonly limiter: LookupLimiter;
  readonly userNames: UserNames;
  readonly rechecker: StreamRechecker;
  readonly openCalls: OpenCalls;
  readonly commands: RunningCommands;
}

/** Ends the calls and commands of blocked callers and objects. One timer serves them all. */
export class Blocks {
  /** Absent without `block`. */
  readonly callers: BlockedCallers | undefined;
  private readonly objects: BlockedObjects;
  private readonly timer: NodeJS.Timeout;

  constructor({ config, file, source, limiter, userNames, rechecker, openCalls, commands }: BlocksParts) {
    const recheckMs = config.recheckSeconds * 1000;
    const memberships = new Memberships(
      source.authorizer,
      limiter,
      config.decisionMs,
      config.kubernetes?.kcp === true,
    );
    this.callers = file && new BlockedCallers({ file, memberships, userNames, limiter, recheckMs });
    this.objects = new BlockedObjects(rechecker, source.store);
    this.timer = clock
      .setInterval(() => {
        const open = [...openCalls.all().filter((call) => call.isOpen), ...commands.all()];
        this.callers?.sweep(open);
        this.objects.sweep(open);
      }, SWEEP_MS)
      .unref();
  }

  close(): void {
    clock.clear(this.timer);
    this.objects.sweep([]);
  }
}
