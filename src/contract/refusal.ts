/** The step of a request that refused it. Callers read it in the `Sluice-Error` header. */
export type Step =
  'parse' | 'authenticate' | 'authorize' | 'contract' | 'method' | 'resolve' | 'confine' | 'limit' | 'relay';

const REASONS = {
  400: 'BadRequest',
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'NotFound',
  405: 'MethodNotAllowed',
  408: 'Timeout',
  409: 'Conflict',
  410: 'Expired',
  412: 'PreconditionFailed',
  413: 'RequestEntityTooLarge',
  414: 'RequestEntityTooLarge',
  416: 'RangeNotSatisfiable',
  417: 'BadRequest',
  429: 'TooManyRequests',
  431: 'RequestEntityTooLarge',
  500: 'InternalError',
  501: 'NotImplemented',
  502: 'BadGateway',
  503: 'ServiceUnavailable',
  504: 'Timeout',
} as const;

export type RefusalCode = keyof typeof REASONS;

interface RefusalDetails {
  /** For the log alone: addresses and internal errors that the caller must not see. */
  readonly detail?: string;
  /** For the caller alone: text from a body, which no log may hold. */
  readonly quote?: string;
  /** The methods that a 405 offers instead. */
  readonly allow?: readonly string[];
  /** What a protocol asks its refusals to say. */
  readonly headers?: Readonly<Record<string, string>>;
}

/** Every answer that the gateway gives in place of the workload's. */
export class Refusal extends Error {
  constructor(
    readonly code: RefusalCode,
    readonly step: Step,
    message: string,
    readonly details: RefusalDetails = {},
  ) {
    super(message);
  }

  /** The refusal as a Kubernetes `Status`. */
  body(): string {
    return JSON.stringify({
      kind: 'Status',
      apiVersion: 'v1',
      metadata: {},
      status: 'Failure',
      message: this.details.quote ? `${this.message}: ${this.details.quote}` : this.message,
      reason: REASONS[this.code],
      code: this.code,
    });
  }

  headers(): Record<string, string> {
    const headers: Record<string, string> = { 'Sluice-Error': this.step, ...this.details.headers };
    if (this.details.allow) headers.Allow = this.details.allow.join(', ');
    if (this.code === 401) headers['WWW-Authenticate'] = 'Bearer';
    if (this.code === 429 || this.code === 503) headers['Retry-After'] = '1';
    return headers;
  }
}

/** The gateway could not find out. This is never a denial and never a pass. */
export class Outage extends Refusal {
  constructor(step: Step, detail: string, message = 'the Kubernetes API server is unavailable; try again') {
    super(503, step, message, { detail });
  }
}

/** The API server denies the gateway's own credential, or does not serve the resource. */
export class MissingRight extends Outage {}

/** The API server does not serve the resource, as when its CRD is not installed. */
export class MissingResource extends MissingRight {}

/** A 403 from kcp that does not show the token to be good: it denies a bad one in the same words. */
export class UnverifiedDenial extends Refusal {
  constructor(message: string) {
    super(403, 'authorize', message);
  }
}

/** An operator has shut out the caller or the object. */
export class Blocked extends Refusal {
  constructor(message: string) {
    super(403, 'authorize', message);
  }
}

/** A stream is ended for no fault of its own, and its caller may open it again. */
export class Reconnect extends Refusal {}

export class ShuttingDown extends Reconnect {
  constructor() {
    super(503, 'relay', 'the gateway is shutting down');
  }
}

/** A call needs a workload that is suspended, or is still waking. The header `Sluice-State` tells callers which. */
export class NotRunning extends Refusal {
  constructor(
    readonly state: 'suspended' | 'waking',
    message: string,
  ) {
    super(503, 'resolve', message);
  }

  override headers(): Record<string, string> {
    return { ...super.headers(), 'Sluice-State': this.state };
  }
}

/** It comes only after a tunnel has opened, where the gateway could not dial first. */
export class ClosedPort extends Refusal {
  constructor(port: number) {
    super(502, 'relay', `nothing in the Pod listens on port ${port}`);
  }
}

const EXHAUSTED: Readonly<Record<string, string>> = {
  EMFILE: 'file descriptors',
  ENFILE: 'file descriptors',
  ENOBUFS: 'network buffers',
  ENOMEM: 'memory',
};

/** Throws if a system call failed for want of something of the gateway's own, so that no one else gets the blame. */
export function checkNotExhausted(error: unknown): void {
  const resource = EXHAUSTED[String((error as NodeJS.ErrnoException | undefined)?.code)];
  if (resource)
    throw new Outage('limit', messageOf(error), `the gateway's limit of ${resource} is reached; try again`);
}

/** Only the message: an error's other fields can hold raw bytes, and so tokens. */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message || error.name : String(error);
}

/** For the log, or for an operator. */
export function detailOf(error: unknown): string {
  return (error instanceof Refusal && error.details.detail) || messageOf(error);
}

export function asRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  const detail = error instanceof Error ? error.stack : String(error);
  return new Refusal(500, 'relay', 'internal error; the gateway has logged it', { detail });
}
