import {
  type Collection,
  expired,
  type Page,
  type PageQuery,
  type Turns,
  type WatchEvent,
  type WatchQuery,
} from '../contract/collection.js';
import { field, isRecord, listAt, type Manifest, textAt } from '../contract/dot-path.js';
import { messageOf, Outage, Refusal } from '../contract/refusal.js';
import { type Answer, AnswerTooLarge, type ApiCall, nameOf, outageOf } from './api-call.js';
import type { ApiServer } from './api-server.js';
import { DocumentTooLarge, documentsIn, MAX_DOCUMENT_BYTES } from './json-lines.js';

const EVENT_TYPES: readonly unknown[] = ['ADDED', 'MODIFIED', 'DELETED', 'BOOKMARK'];
const LARGE_PAGE_MS = 10_000;

/** A collection on an API server, read with a caller's token or, without one, as the gateway. */
export class ApiCollection implements Collection {
  /** `call.path` is the collection's, with no query. With `isCallersCall`, a failure quotes the API server. */
  constructor(
    private readonly server: ApiServer,
    private readonly call: ApiCall,
    private readonly token?: string,
    private readonly isCallersCall = false,
  ) {}

  async page(query: PageQuery): Promise<Page> {
    const call = this.callWith({ ...query, resourceVersionMatch: query.resourceVersion && 'Exact' });
    try {
      const answer = await this.server.read(call, this.token);
      if (answer.status !== 200) throw this.failureOf(answer);
      return pageOf(answer.body);
    } catch (error) {
      // A few large objects must not make a collection unreadable.
      if (!(error instanceof AnswerTooLarge)) throw error;
      return query.limit === 1
        ? this.largePage(call)
        : this.page({ ...query, limit: Math.ceil(query.limit / 5) });
    }
  }

  async watch(query: WatchQuery, signal: AbortSignal, turns?: Turns): Promise<AsyncIterable<WatchEvent>> {
    const resourceVersionMatch = query.sendInitialEvents === undefined ? undefined : 'NotOlderThan';
    const call = this.callWith({ ...query, resourceVersionMatch, watch: true });
    return this.eventsIn(await this.open(call, signal), turns);
  }

  /** One object that is more than a whole answer may be. */
  private async largePage(call: ApiCall): Promise<Page> {
    const stream = await this.open(call, AbortSignal.timeout(LARGE_PAGE_MS));
    try {
      for await (const list of documentsIn(stream)) if (isRecord(list)) return pageOf(list);
      throw new Error('the answer is cut short or not a JSON object');
    } catch (error) {
      throw this.asRefusal(error);
    }
  }

  private async open(call: ApiCall, signal: AbortSignal): Promise<AsyncIterable<Buffer>> {
    const answer = await this.server.openStream(call, this.token, signal);
    if (!answer.stream) throw this.failureOf(answer);
    return answer.stream;
  }

  private async *eventsIn(stream: AsyncIterable<Buffer>, turns?: Turns): AsyncGenerator<WatchEvent> {
    try {
      for await (const event of documentsIn(stream, turns)) {
        const [type, object] = [field(event, 'type'), field(event, 'object')];
        if (!isRecord(object)) throw new Error('an event has no object');
        if (!EVENT_TYPES.includes(type)) throw this.failureOf({ status: Number(object.code), body: object });
        yield { type: type as WatchEvent['type'], object };
      }
    } catch (error) {
      throw this.asRefusal(error);
    }
  }

  private callWith(query: Manifest): ApiCall {
    const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
    const search = new URLSearchParams(given.map(([key, value]): [string, string] => [key, String(value)]));
    return { ...this.call, query: `?${search}` };
  }

  /** A denial of the gateway's own credential is no fault of the caller's. */
  private failureOf({ status, body }: Answer): Refusal {
    const message = textAt(body, 'message') ?? `the API server answered ${status}`;
    if (status === 410) return expired();
    if (status === 400 || status === 422)
      return new Refusal(400, 'parse', 'the API server does not take these options', { quote: message });
    if (this.token !== undefined && (status === 401 || status === 403 || status === 404))
      return new Refusal(status, 'authorize', message);
    return outageOf(this.call, { status, body }, this.isCallersCall);
  }

  private asRefusal(error: unknown): Refusal {
    if (error instanceof Refusal) return error;
    if (error instanceof DocumentTooLarge) return new AnswerTooLarge(this.call, MAX_DOCUMENT_BYTES);
    return new Outage(this.call.step, `${nameOf(this.call)}: ${messageOf(error)}`);
  }
}

function pageOf(list: Manifest): Page {
  return {
    items: listAt(list, 'items').filter(isRecord),
    resourceVersion: textAt(list, 'metadata.resourceVersion') ?? '',
    continue: textAt(list, 'metadata.continue') || undefined,
  };
}
