import { Refusal } from '../../contract/refusal.js';
import type { Plans } from '../../decision/plan.js';
import { MAX_WATCH_SECONDS, type Watcher } from '../../decision/shared-watch.js';
import { eventLine, type PodEvent } from '../../protocol/pods.js';
import type { Call } from '../call.js';
import type { Handler } from './handler.js';
import { PiecewiseAnswer } from './piecewise-answer.js';

/** `kubectl get pods -w`. An early end is an `ERROR` event, as an API server would send. */
export const podWatchHandler: Handler<'podWatch'> = {
  classify(call) {
    call.type = 'pods';
    call.hasNoDeadline = true;
  },
  async serve(call, plan) {
    const { feed, query } = plan;
    const answer = new PiecewiseAnswer(call, (cause) => `{"type":"ERROR","object":${cause.body()}}\n`);
    const timeoutSeconds = Math.min(query.timeoutSeconds || MAX_WATCH_SECONDS, MAX_WATCH_SECONDS);
    answer.after(timeoutSeconds, () =>
      call.status ? answer.end() : call.fail(new Refusal(504, 'relay', 'the watch did not open in time')),
    );
    try {
      await feed.watch(query, new AnswerWatcher(call, answer, plan));
      answer.end();
    } catch (error) {
      if (answer.signal.aborted) return;
      // Clients look for a 410 among the events.
      if (call.status === 0 && error instanceof Refusal && error.code === 410) answer.begin();
      throw error;
    }
  },
};

class AnswerWatcher implements Watcher {
  hasSent = false;

  constructor(
    private readonly call: Call,
    private readonly answer: PiecewiseAnswer,
    private readonly plan: Plans['podWatch'],
  ) {}

  get signal(): AbortSignal {
    return this.answer.signal;
  }

  get isBackedUp(): boolean {
    return this.answer.isBackedUp;
  }

  get hasBegun(): boolean {
    return this.call.status !== 0;
  }

  begin(): void {
    if (!this.hasBegun) this.answer.begin();
  }

  send(event: PodEvent): void {
    const { feed, form, query } = this.plan;
    if (event.type === 'BOOKMARK' && !query.allowWatchBookmarks && !event.metadata.annotations) return;
    this.hasSent = true;
    this.answer.write(eventLine(feed.show(event), form));
  }

  drained(): Promise<void> {
    return this.answer.drained();
  }
}
