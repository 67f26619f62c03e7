import { LRUCache } from 'lru-cache';
import { sha256 } from '../../contract/caller.js';
import { Refusal } from '../../contract/refusal.js';
import type { Endpoint } from '../../core/confinement/endpoints.js';
import type { AgentStart } from '../../protocol/exec.js';
import { clock } from '../../support/clock.js';

const MAX_STARTS = 50_000;
/** Well past a command's longest timeout, and any client's retries. */
const KEPT_MS = 10 * 60_000;

export type Start = Pick<AgentStart, 'sessionID' | 'fingerprint'>;

/** Notes that a start is about to be sent, or refuses it. What it gives takes the note back. */
export type ClaimStart = (start: Start, endpoint: Endpoint) => () => void;

/** Which replica each start may have reached. Only that one's agent can tell a retry from a new command. */
export class ExecStarts {
  private readonly replicas = new LRUCache<string, string>({
    maxSize: MAX_STARTS,
    sizeCalculation: () => 1,
    ttl: KEPT_MS,
    perf: clock,
  });

  /** A caller who has chosen the replica may mean to run one command on each. */
  claimFor(object: string, isChosen: boolean): ClaimStart {
    return ({ sessionID, fingerprint }, { replica }) => {
      const key = sha256(`${object} ${sessionID} ${fingerprint}`);
      const earlier = this.replicas.get(key);
      if (earlier !== undefined && earlier !== replica?.id && !isChosen) {
        const problem = `this command may have started on replica ${earlier}, so it is not sent to another`;
        throw new Refusal(409, 'confine', `${problem}; to run it again, use a new Idempotency-Key`);
      }
      if (earlier !== undefined || !replica) return () => {};
      this.replicas.set(key, replica.id);
      return () => this.replicas.delete(key);
    };
  }
}
