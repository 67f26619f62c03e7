import type { ClientRequest, IncomingMessage } from 'node:http';
import { posix } from 'node:path';
import { jsonIn, textAt } from '../../contract/dot-path.js';
import { MAX_PAGE_BYTES, namesDirectory } from '../../protocol/files.js';
import type { InstanceIndex } from '../../protocol/index-document.js';
import { REPLICA_HEADER } from '../../protocol/replicas.js';
import { hasStatus, SluiceError } from '../errors.js';
import { findOffer, offersIn } from '../offers.js';
import { type CallOptions, type InstanceRef, type RestClient, warningsIn } from '../rest-client.js';
import { send } from '../send.js';

const MAX_ANSWER_BYTES = 2 * MAX_PAGE_BYTES;

export type Query = Readonly<Record<string, string | number | boolean | undefined>>;
export type Describe = (signal: AbortSignal | undefined) => Promise<InstanceIndex>;

/** Only permission bits cross, so a `Stats`' own mode will do. */
export const octal = (mode: number | undefined): string | undefined =>
  mode === undefined ? undefined : (mode & 0o777).toString(8);

/** For a path that a person or a model has typed. No shell reads it, so `~` would make a directory of that name. */
export function checkNotHome(path: string): void {
  if (/^~(?:\/|$)/.test(path))
    throw new Error('"~" is not the home directory here: a path starts at the working directory');
}

/** Requests to the verb `files` of one instance. */
export class FileCalls {
  /** `ref`, with the component that offers the verb. */
  private located: InstanceRef | undefined;
  private knownRoot: string | undefined;

  /** With `onPinned`, it keeps to the replica that answers first. */
  constructor(
    private readonly gateway: RestClient,
    private readonly ref: InstanceRef,
    private readonly describe: Describe,
    private onPinned?: (warnings: string[]) => void,
  ) {}

  /** For work of many calls, which must not go on in another Pod. */
  pinned(onWarning?: (message: string) => void): FileCalls {
    const calls = new FileCalls(this.gateway, this.ref, this.describe, (warnings) => {
      for (const warning of warnings) onWarning?.(warning);
    });
    calls.located = this.located;
    return calls;
  }

  async request(path: string, query: Query, options: CallOptions): Promise<IncomingMessage> {
    const target = await this.targetOf(path, query, options.signal);
    const ref = await this.locate(options.signal);
    const response = await this.gateway.request(ref, target, options).catch((error: unknown) => {
      if (hasStatus(error, 404) && error.step) this.located = undefined;
      throw error;
    });
    const replica = response.headers[REPLICA_HEADER.toLowerCase()];
    if (this.onPinned && typeof replica === 'string') {
      this.located = { ...ref, replica };
      this.onPinned(warningsIn(response.headers));
      this.onPinned = undefined;
    }
    return response;
  }

  /** For an answer that has no body. */
  async change(path: string, query: Query, options: CallOptions): Promise<IncomingMessage> {
    const response = await this.request(path, query, { method: 'PUT', ...options });
    return response.on('error', () => {}).resume();
  }

  /** A PUT whose body `onRequest` writes. It is never sent twice. */
  async stream(
    path: string,
    query: Query,
    signal: AbortSignal | undefined,
    onRequest: (request: ClientRequest) => void,
  ): Promise<void> {
    const target = await this.targetOf(path, query, signal);
    const { access, path: address } = await this.gateway.target(await this.locate(signal), target);
    (await send(access, address, { method: 'PUT', signal, onRequest })).on('error', () => {}).resume();
  }

  async root(signal: AbortSignal | undefined): Promise<string> {
    const root = textAt(await jsonOf(await this.request('', { op: 'stat' }, { signal })), 'root');
    if (!root) throw malformed();
    this.knownRoot = root;
    return root;
  }

  /** From the working directory. An absolute path must lie inside it. */
  async relative(path: string, signal: AbortSignal | undefined): Promise<string> {
    const refused = (status: number, why: string): Error =>
      new SluiceError(`${JSON.stringify(path)} ${why}`, status);
    if (/\p{Surrogate}/u.test(path)) throw refused(400, 'is not valid Unicode');
    if (await this.stepsBackFromLink(path, signal))
      throw refused(400, 'has ".." after a link; give the path without it');
    const root = path.startsWith('/') ? (this.knownRoot ?? (await this.root(signal))) : undefined;
    const inside = posix.normalize(root ? posix.relative(root, path) : path);
    if (`${inside}/`.startsWith('../'))
      throw refused(403, `is outside the working directory${root ? `, ${root}` : ''}`);
    if (/^\.\/?$/.test(inside)) return '';
    // The last slash keeps the agent from taking a file for the directory that was meant.
    return namesDirectory(path) ? posix.join(inside, '/') : inside;
  }

  /** A `..` cancels the name before it, which for a link would name another file than the workload means. */
  private async stepsBackFromLink(path: string, signal: AbortSignal | undefined): Promise<boolean> {
    const names = path.split('/').filter((name, index) => index === 0 || (name !== '' && name !== '.'));
    const last = names.lastIndexOf('..');
    if (last < 1) return false;
    try {
      // This call looks at each earlier one in turn.
      const before = await this.request(
        names.slice(0, last).join('/'),
        { op: 'stat', follow: false },
        { signal },
      );
      return textAt(await jsonOf(before), 'type') === 'symlink';
    } catch (error) {
      if (hasStatus(error, 403, 404) && !error.step) return false;
      throw error;
    }
  }

  private async targetOf(path: string, query: Query, signal: AbortSignal | undefined): Promise<string> {
    const tail = (await this.relative(path, signal)).split('/').map(encodeURIComponent).join('/');
    const given = Object.entries(query).filter(([, value]) => value !== undefined);
    const search = given.map(([name, value = '']) => `${name}=${encodeURIComponent(value)}`).join('&');
    return `files${tail && `/${tail}`}${search && `?${search}`}`;
  }

  private async locate(signal: AbortSignal | undefined): Promise<InstanceRef> {
    if (this.located) return this.located;
    const index = await this.describe(signal);
    this.located ??= locate(index, this.ref);
    return this.located;
  }
}

/** An app may have a verb of this name for itself, which must not be sent the agent's calls. */
function locate(index: InstanceIndex, ref: InstanceRef): InstanceRef {
  const offers = offersIn(index);
  const named = offers.filter(({ verb }) => verb === 'files');
  const [only, second] = named.filter(({ summary }) => summary.files);
  const component = ref.component || (second ? undefined : only?.component);
  const offer = only && findOffer(index, { ...ref, component }, 'files');
  if (offer?.summary.files) return offer.ref;
  const hasNoAgent = offers.some(({ summary }) => summary.pods) && !offers.some((each) => each.component);
  const lack =
    named.length > 0
      ? `the verb "files" of ${ref.name} is not the agent's, or the gateway is too old to serve files`
      : hasNoAgent
        ? `files need the agent, and ${ref.name} is reached without it; \`sluice inject\` adds it`
        : `${ref.name} does not offer "files"; its Template or kind must declare that verb, for an agent that serves files`;
  throw new SluiceError(lack, 501);
}

export const isJson = ({ headers }: IncomingMessage): boolean =>
  headers['content-type']?.startsWith('application/json') === true;

export const malformed = (): SluiceError =>
  new SluiceError("the agent's answer is malformed, or was cut short");

export async function jsonOf(response: IncomingMessage): Promise<unknown> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of response) {
      bytes += chunk.length;
      if (bytes > MAX_ANSWER_BYTES) throw malformed();
      chunks.push(chunk);
    }
  } catch {
    throw malformed();
  }
  return jsonIn(Buffer.concat(chunks).toString());
}
