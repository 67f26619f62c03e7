import type { Instance } from '../../core/call/instance.js';
import { Semaphore } from '../../support/semaphore.js';

/** So that an agent which hangs holds up no other. */
const MAX_REQUESTS_PER_INSTANCE = 2;
/** Each answer can hold all of a command's output. */
const MAX_POLLS_AT_ONCE = 8;
const MAX_CANCELS_AT_ONCE = 16;

export interface Tracked {
  readonly key: string;
  readonly instance: Instance;
  readonly bytes: number;
}

class Share {
  /** Oldest first. */
  readonly keys = new Set<string>();
  /** Apart, so that a cancel never waits for a poll. */
  readonly turns = {
    poll: new Semaphore(MAX_REQUESTS_PER_INSTANCE),
    cancel: new Semaphore(MAX_REQUESTS_PER_INSTANCE),
  };
  bytes = 0;
}

/** Running commands, within a bound. When it is full, the instance that holds the most loses its oldest. */
export class CommandTable<Command extends Tracked> {
  private readonly commands = new Map<string, Command>();
  private readonly shares = new Map<string, Share>();
  private readonly turns = {
    poll: new Semaphore(MAX_POLLS_AT_ONCE),
    cancel: new Semaphore(MAX_CANCELS_AT_ONCE),
  };
  private bytes = 0;

  constructor(private readonly maxBytes: number) {}

  get(key: string): Command | undefined {
    return this.commands.get(key);
  }

  all(): Command[] {
    return [...this.commands.values()];
  }

  add(command: Command): void {
    this.delete(command.key);
    const share = this.shares.get(command.instance.ref.key) ?? new Share();
    this.shares.set(command.instance.ref.key, share);
    this.commands.set(command.key, command);
    share.keys.add(command.key);
    share.bytes += command.bytes;
    this.bytes += command.bytes;
    while (this.bytes > this.maxBytes) {
      const [oldest = ''] = [...this.shares.values()].reduce((a, b) => (b.bytes > a.bytes ? b : a)).keys;
      this.delete(oldest);
    }
  }

  delete(key: string): void {
    const command = this.commands.get(key);
    const share = command && this.shares.get(command.instance.ref.key);
    if (!share) return;
    this.commands.delete(key);
    share.keys.delete(key);
    share.bytes -= command.bytes;
    this.bytes -= command.bytes;
    if (share.keys.size === 0) this.shares.delete(command.instance.ref.key);
  }

  /** Runs a request to the command's agent, first in its instance's turn, and then in everyone's. */
  async inTurn({ instance }: Command, action: 'poll' | 'cancel', ask: () => Promise<void>): Promise<void> {
    await this.shares.get(instance.ref.key)?.turns[action].run(() => this.turns[action].run(ask));
  }
}
