/** How the time is shared while connections are arriving. With fewer, a flood of them would starve requests. */
const STARTS_PER_ACCEPT = 4;

/**
 * Starts requests in order, at the end of a turn of the event loop.
 *
 * Node accepts one connection a turn, and a turn that serves a thousand requests is long, so one busy caller
 * would keep all new ones waiting. Turns are therefore kept short until no connection is left to accept.
 */
export class Intake {
  private readonly waiting: (() => void)[] = [];
  private accepted = false;

  noteConnection(): void {
    this.accepted = true;
  }

  add(start: () => void): void {
    if (this.waiting.push(start) === 1) setImmediate(this.endTurn);
  }

  private readonly endTurn = (): void => {
    const batch = this.waiting.splice(0, this.accepted ? STARTS_PER_ACCEPT : this.waiting.length);
    this.accepted = false;
    if (this.waiting.length > 0) setImmediate(this.endTurn);
    for (const start of batch) start();
  };
}
