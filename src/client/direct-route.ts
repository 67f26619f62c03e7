import { API_GROUP, API_VERSION } from '../contract/address.js';
import { basePath } from '../contract/api-access.js';
import { field, textAt } from '../contract/dot-path.js';
import { messageOf } from '../contract/refusal.js';
import type { TokenStatus } from '../protocol/tokens.js';
import { clock } from '../support/clock.js';
import { type Access, type Connection, type Route, sluiceTokenOf } from './access.js';
import { hasStatus, isTransient, isUnauthenticated } from './errors.js';
import { ask } from './send.js';
import { type Entry, keyOf, MAX_KEEP_MS, readEntry, removeEntry, writeEntry } from './token-cache.js';
import { apiPathOf, directAccess, requestToken, statusIn } from './token-request.js';

const REACH_MS = 2000;
const REQUEST_TIMEOUT_MS = 5000;
/** How long it is remembered that there is no direct route. */
const REMEMBER_MS = 60_000;
/** The pause after a token request that failed for a passing cause, and the shortest life of a token. */
const RETRY_MS = 5000;

/** Which route to take, and until when. With no `status` it is the API server. */
export interface Choice extends Entry {
  readonly status?: TokenStatus | undefined;
  readonly warning?: string | undefined;
}

interface RouteOptions {
  readonly route?: Route | undefined;
  readonly workspace?: string | undefined;
  readonly onWarning?: ((message: string) => void) | undefined;
}

interface Keys {
  /** For what holds for every caller. */
  readonly server: string;
  readonly caller: string;
}

interface Current {
  readonly keys: Keys;
  readonly result: Promise<Choice>;
  /** Absent while it is being made. */
  choice?: Choice;
}

/** Trades the kubeconfig's credential for a Sluice token, and takes that to the gateway's own port. */
export class DirectRoute implements Connection {
  private current: Current | undefined;
  private rejectedToken: string | undefined;
  private hasWarned = false;
  private readonly isForced: boolean;

  constructor(
    private readonly original: Connection,
    private readonly options: RouteOptions,
    /** Whether to ask the gateway whatever earlier commands have learnt, and to say if that fails. */
    private readonly asksAfresh = false,
  ) {
    this.isForced = options.route === 'direct';
  }

  async access(): Promise<Access> {
    return (await this.resolve()).access;
  }

  async renew(rejected: Access): Promise<Access | undefined> {
    const token = sluiceTokenOf(rejected);
    const isOurs = token !== undefined && !sluiceTokenOf(await this.original.access());
    if (!isOurs) return (await this.original.renew(rejected)) && this.access();
    if (this.current?.choice?.status?.token === token) {
      this.rejectedToken = token;
      this.current = undefined;
    }
    return this.access();
  }

  async fallBack(cause: Error): Promise<Access> {
    const original = await this.original.access();
    const keys = this.keysOf(original);
    this.current = follow(keys, this.giveUp(keys, cause));
    this.warn(await this.current.result);
    return original;
  }

  /** The access in use, with the choice behind it. A caller who brings a Sluice token has no choice. */
  async resolve(): Promise<{ access: Access; choice?: Choice }> {
    const original = await this.original.access();
    if (original.route === 'direct') return { access: original };
    return this.resolveFor(original).catch(async (error: unknown) => {
      const renewed = isUnauthenticated(error) && (await this.original.renew(original));
      if (!renewed) throw error;
      return this.resolveFor(renewed);
    });
  }

  private async resolveFor(original: Access): Promise<{ access: Access; choice: Choice }> {
    const keys = this.keysOf(original);
    const last = this.current?.keys.caller === keys.caller ? this.current : undefined;
    const isOver = last?.choice !== undefined && last.choice.until <= clock.wallTime();
    this.current = last && !isOver ? last : follow(keys, this.choose(original, keys, last?.choice));
    const choice = await this.current.result;
    this.warn(choice);
    return { access: choice.status ? this.accessWith(choice.status, original) : original, choice };
  }

  private accessWith(status: TokenStatus, original: Access): Access {
    const direct = directAccess(status, original);
    // The kubeconfig names the gateway itself, where a token would only shorten the caller's streams.
    if (direct.url.origin === original.url.origin) return { ...original, route: 'direct' };
    return this.isForced ? direct : { ...direct, connectTimeoutMs: REACH_MS };
  }

  private async choose(original: Access, keys: Keys, last: Choice | undefined): Promise<Choice> {
    const kept = this.asksAfresh ? undefined : await this.kept(original, keys);
    try {
      // What stands at the address may have changed since, and a call that it had failed could not be sent again.
      if (kept?.status) await this.tryAddress(kept.status, original);
      if (kept) return kept;
    } catch (error) {
      if (!isUnauthenticated(error)) return this.giveUp(keys, error);
    }
    let status: TokenStatus;
    try {
      const timeoutMs = this.isForced ? undefined : REQUEST_TIMEOUT_MS;
      status = await requestToken(original, this.options.workspace, {}, timeoutMs);
    } catch (error) {
      return this.withoutToken(keys, error, last);
    }
    if (!status.server && !this.isForced) return remember(keys.server, {});
    try {
      await this.tryAddress(status, original);
    } catch (error) {
      if (this.isForced) throw new Error(`there is no direct route: ${messageOf(error)}`);
      return this.giveUp(keys, error);
    }
    // Half of its life, since a stream's time runs from when its token was made. The bounds allow for a wrong clock.
    const life = Date.parse(status.expirationTimestamp) - clock.wallTime();
    const choice = { status, until: clock.wallTime() + Math.min(Math.max(life, RETRY_MS), MAX_KEEP_MS) / 2 };
    await Promise.all([writeEntry(keys.caller, choice), removeEntry(keys.server)]);
    return choice;
  }

  private async kept(original: Access, keys: Keys): Promise<Choice | undefined> {
    const [ofServer, ofCaller] = await Promise.all([readEntry(keys.server), readEntry(keys.caller)]);
    const entry = this.isForced ? ofCaller : (ofServer ?? ofCaller);
    if (!entry) return undefined;
    const { until } = entry;
    if (!field(entry, 'status'))
      return this.isForced ? undefined : { until, warning: textAt(entry, 'warning') };
    const status = statusIn(field(entry, 'status'));
    try {
      return status && status.token !== this.rejectedToken && directAccess(status, original)
        ? { until, status }
        : undefined;
    } catch {
      return undefined;
    }
  }

  private async tryAddress(status: TokenStatus, original: Access): Promise<void> {
    const access = this.accessWith(status, original);
    if (access.connectTimeoutMs) await tryAddress(access, this.options.workspace);
  }

  private withoutToken(keys: Keys, error: unknown, last: Choice | undefined): Choice | Promise<Choice> {
    const until = clock.wallTime() + RETRY_MS;
    // What is left of the last token bridges an outage of the API server.
    const isLeft = Date.parse(last?.status?.expirationTimestamp ?? '') > until;
    if (isTransient(error) && isLeft) return { until, status: last?.status };
    if (this.isForced || isUnauthenticated(error)) throw error;
    const warning = `the gateway could not be asked for a direct route: ${messageOf(error)}`;
    if (isTransient(error)) return { until, warning: this.asksAfresh ? warning : undefined };
    return remember(hasStatus(error, 404) ? keys.server : keys.caller, {});
  }

  private async giveUp(keys: Keys, cause: unknown): Promise<Choice> {
    await removeEntry(keys.caller);
    const warning = `the direct route cannot be used, so calls go through the API server: ${messageOf(cause)}`;
    return remember(keys.server, { warning });
  }

  private warn({ warning }: Choice): void {
    if (!warning || this.hasWarned) return;
    this.hasWarned = true;
    (this.options.onWarning ?? process.emitWarning)(warning);
  }

  private keysOf({ url, proxy, headers, tls }: Access): Keys {
    const server = [url.origin, basePath(url), this.options.workspace || undefined, proxy];
    return { server: keyOf('server', server), caller: keyOf('caller', server, headers, tls) };
  }
}

/** Throws unless the gateway takes the token there. An Ingress can accept connections with nothing behind it. */
export async function tryAddress(access: Access, workspace: string | undefined): Promise<void> {
  const answer = await ask(access, apiPathOf(access, workspace), {}, REACH_MS).catch((error: Error) => {
    if (!hasStatus(error, undefined)) error.message = `${access.url.origin} answered: ${error.message}`;
    throw error;
  });
  if (textAt(answer, 'groupVersion') !== `${API_GROUP}/${API_VERSION}`)
    throw new Error(`${access.url.origin} is not a gateway`);
}

/** All who ask meanwhile wait for the same choice. One that fails is over at once. */
function follow(keys: Keys, result: Promise<Choice>): Current {
  const current: Current = { keys, result };
  result.then(
    (choice) => Object.assign(current, { choice }),
    () => Object.assign(current, { choice: { until: 0 } }),
  );
  return current;
}

async function remember(key: string, reason: Pick<Choice, 'warning'>): Promise<Choice> {
  const choice = { ...reason, until: clock.wallTime() + REMEMBER_MS };
  await writeEntry(key, choice);
  return choice;
}
