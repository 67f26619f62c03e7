/** Header names and values in turn, as they are written. Each character is one byte (Latin-1). */
export type RawHeaders = string[];

/** The headers of a message that was read, in their order and spelling. Names are asked for in lowercase. */
export class HeaderList {
  constructor(
    readonly raw: Readonly<RawHeaders>,
    /** In lowercase. `names[index]` belongs to `raw[2 * index]`. */
    readonly names: readonly string[],
  ) {}

  first(name: string): string | undefined {
    const index = this.names.indexOf(name);
    return index < 0 ? undefined : this.raw[2 * index + 1];
  }

  all(name: string): string[] {
    const values: string[] = [];
    for (let index = this.names.indexOf(name); index >= 0; index = this.names.indexOf(name, index + 1))
      values.push(this.raw[2 * index + 1] as string);
    return values;
  }

  /** Every line of the header, as one value (RFC 9110, section 5.3). */
  get(name: string): string | undefined {
    const index = this.names.indexOf(name);
    if (index < 0) return undefined;
    return this.names.includes(name, index + 1) ? this.all(name).join(', ') : this.raw[2 * index + 1];
  }
}

/** A head of up to this size is part of what a connection costs. A larger one counts against a budget. */
export const ORDINARY_HEAD_BYTES = 4096;

export type Version = '1.0' | '1.1' | '2';

const CLOSE_OPTION = /(?:^|,)[ \t]*close[ \t]*(?:,|$)/i;
const KEEP_ALIVE_OPTION = /(?:^|,)[ \t]*keep-alive[ \t]*(?:,|$)/i;
const UPGRADE_OPTION = /(?:^|,)[ \t]*upgrade[ \t]*(?:,|$)/i;

export function hasUpgradeOption(headers: HeaderList): boolean {
  return UPGRADE_OPTION.test(headers.get('connection') ?? '');
}

/** Whether a message lets its connection carry another (RFC 9112, section 9.3). */
export function keepsAlive(version: Version, headers: HeaderList): boolean {
  const options = headers.get('connection');
  if (options === undefined) return version === '1.1';
  return (
    options === 'keep-alive' ||
    (!CLOSE_OPTION.test(options) && (version === '1.1' || KEEP_ALIVE_OPTION.test(options)))
  );
}

/** Whether an answer has no body, whatever its head says (RFC 9110, section 6.4.1). */
export function hasNoBody(method: string, status: number): boolean {
  return method === 'HEAD' || status === 204 || status === 304;
}

export interface RequestHead {
  readonly method: string;
  /** The path and the query, as they were sent. */
  readonly target: string;
  /** From `Host`, or from a target that is a whole URL. HTTP/1.0 may have none. */
  readonly host: string | undefined;
  readonly version: Version;
  readonly headers: HeaderList;
  /** Zero if there is no body, and undefined if its length is not stated. */
  readonly bodyLength: number | undefined;
  /** The protocols on offer, if the request asks to switch. */
  readonly upgrade: string | undefined;
  /** The memory that keeping it takes. */
  readonly size: number;
}

export interface ResponseHead {
  readonly status: number;
  readonly headers: HeaderList;
  /** What `Content-Length` states. The answer to a HEAD, and a 304, may state one and have no body. */
  readonly length: number | undefined;
}

/** Takes a body, or a stream, as it arrives. */
export interface Reader {
  /** The chunk is only lent: copy what must outlast the call. False stops the flow until it is resumed. */
  onData(chunk: Buffer): boolean;
  onEnd(trailers?: HeaderList): void;
}

/** A request that cannot be read, and the status that says so. */
export class RequestError extends Error {
  constructor(
    readonly status: 400 | 408 | 414 | 431 | 501,
    message: string,
  ) {
    super(message);
  }
}
