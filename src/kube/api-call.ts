import { type Manifest, textAt } from '../contract/dot-path.js';
import { MissingResource, MissingRight, Outage, type Step } from '../contract/refusal.js';

const RESOURCE_PATH = /^\/(?:api|apis\/[^/]+)\/[^/]+(?:\/namespaces\/([^/]+))?\/([^/?]+)/;
/** client-go looks for these words, and lists again. */
const TOO_LARGE = 'Too large resource version';
const MAX_QUOTE_LENGTH = 512;
const REASON = /^[A-Za-z]{1,40}$/;

export interface ApiCall {
  /** The step that an outage is reported under. */
  readonly step: Step;
  readonly method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly path: string;
  /** With its `?`. No message holds it. */
  readonly query?: string;
  /** A kcp workspace to address in place of the one in the kubeconfig's URL. */
  readonly workspace?: string | undefined;
  readonly body?: Manifest;
}

export interface Answer {
  readonly status: number;
  readonly body: Manifest;
}

export class AnswerTooLarge extends Outage {
  constructor(call: ApiCall, maxBytes: number) {
    const problem = `an object's JSON is larger than ${maxBytes / 2 ** 20} MiB`;
    super(call.step, `${nameOf(call)}: ${problem}`, `${problem}, which is the most that the gateway reads`);
  }
}

export function nameOf({ method = 'GET', path }: ApiCall): string {
  return `${method} ${path}`;
}

/**
 * For an answer that is no fault of the caller's. The API server's own words can name the gateway's account, a Pod
 * or another tenant's object. So the caller gets them only with `isCallersCall`: they could have made this call themselves.
 */
export function outageOf(call: ApiCall, { status, body }: Answer, isCallersCall = false): Outage {
  const message = textAt(body, 'message') ?? '';
  const detail = `${nameOf(call)}: ${status} ${message}`;
  const [, namespace, resource] = RESOURCE_PATH.exec(call.path) ?? [];
  const outage = (text?: string): Outage => new Outage(call.step, detail, text);
  if (status === 401) return outage("the Kubernetes API server does not accept the gateway's credential");
  if (status === 403 && resource) {
    const where = namespace ? ` in namespace "${namespace}"` : '';
    const problem = `the gateway itself lacks a right on ${resource}${where}`;
    return new MissingRight(call.step, detail, `${problem}; its operator must grant that`);
  }
  if (status === 404 && resource)
    return new MissingResource(call.step, detail, `the Kubernetes API server does not serve ${resource}`);
  if (status === 429) return outage('the Kubernetes API server is overloaded; try again');
  if (isCallersCall && message)
    return outage(`the Kubernetes API server answered ${status}: ${message.slice(0, MAX_QUOTE_LENGTH)}`);
  if (message.includes(TOO_LARGE))
    return outage(`${TOO_LARGE}: the Kubernetes API server's cache has not reached it; list again`);
  const reason = textAt(body, 'reason') ?? '';
  if (!resource || !REASON.test(reason) || status === 503) return outage();
  return outage(`the Kubernetes API server failed with ${status} ${reason}; try again`);
}
