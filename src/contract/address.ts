import { hasDotSegment } from './dot-segments.js';
import { isLabel, isObjectName, isVerbName } from './names.js';
import { Refusal } from './refusal.js';

export const API_GROUP = 'subresources.sluice.dev';
export const API_VERSION = 'v1alpha1';
export const API_PATH = `/apis/${API_GROUP}/${API_VERSION}`;

/** What a request's URL asks for. */
export interface Address {
  readonly workspace: string | undefined;
  readonly namespace: string | undefined;
  readonly resource: string;
  readonly name: string;
  readonly component: string | undefined;
  /** Absent for the index. */
  readonly verb: string | undefined;
  /** The path up to and including the verb. */
  readonly prefix: string;
  /** The rest of the path as it was sent: empty, or starting with a slash. */
  readonly tail: string;
  /** The query to forward as it was sent: empty, or starting with `?`. */
  readonly query: string;
  readonly componentInQuery: boolean;
}

const DATAPLANE_FORM =
  /^\/dataplane\/clusters\/([^/]+)\/([^/]+)\/([^/]+)(?:\/components\/([^/]+))?(?:\/([^/]+)(\/.*)?|\/?)$/;
const API_FORM =
  /^(?:\/clusters\/([^/]+))?\/apis\/subresources\.sluice\.dev\/v1alpha1(?:\/namespaces\/([^/]+))?\/([^/]+)\/([^/]+)(?:\/([^/]+)(\/.*)?|\/?)$/;

const EXEC_QUERY = /^(?:\?container=[^&]*)?$/;

/** The one place where a request's URL is read. Nothing is decoded: no valid name needs an escape. */
export function parseAddress(url: string, isUpgrade = false): Address {
  const [path, query] = splitTarget(url);
  const address = dataplaneForm(path, query) ?? apiForm(path, query);
  if (!address) {
    throw new Refusal(
      404,
      'parse',
      `no such address; use /dataplane/clusters/<workspace>/<resource>/<name>/<verb> or ${API_PATH}/<resource>/<name>/<verb>`,
    );
  }
  checkAddress(address, isUpgrade);
  return address;
}

/** The query is empty, or starts with `?`. */
export function splitTarget(target: string): [path: string, query: string] {
  const start = target.indexOf('?');
  return start < 0 ? [target, ''] : [target.slice(0, start), target.slice(start)];
}

function dataplaneForm(path: string, query: string): Address | undefined {
  const match = DATAPLANE_FORM.exec(path);
  if (!match) return undefined;
  const [, workspace, resource = '', name = '', component, verb, tail = ''] = match;
  const prefix = path.slice(0, path.length - tail.length);
  const namespace = undefined;
  const componentInQuery = false;
  return { workspace, namespace, resource, name, component, verb, prefix, tail, query, componentInQuery };
}

function apiForm(path: string, wholeQuery: string): Address | undefined {
  const match = API_FORM.exec(path);
  if (!match) return undefined;
  const [, workspace, namespace, resource = '', name = '', verb, tail = ''] = match;
  const prefix = path.slice(0, path.length - tail.length);
  const { component, query } = takeComponent(wholeQuery);
  const componentInQuery = component !== undefined;
  return { workspace, namespace, resource, name, component, verb, prefix, tail, query, componentInQuery };
}

/** Splits by hand, because URLSearchParams would re-encode the parameters that are forwarded. */
function takeComponent(query: string): { component: string | undefined; query: string } {
  if (!query.includes('component')) return { component: undefined, query };
  const isComponent = (parameter: string): boolean => parameter.split('=', 1)[0] === 'component';
  const parameters = query.slice(1).split('&');
  const named = parameters.filter(isComponent);
  if (named.length > 1) throw new Refusal(400, 'parse', 'the query names more than one component');
  const others = parameters.filter((parameter) => !isComponent(parameter));
  return {
    component: named[0]?.slice('component='.length) || undefined,
    query: others.length > 0 ? `?${others.join('&')}` : '',
  };
}

export function checkAddress(
  { namespace, name, component, verb, tail, query }: Address,
  isUpgrade: boolean,
): void {
  if (namespace !== undefined && !isLabel(namespace)) throw invalid('namespace');
  if (!isObjectName(name)) throw invalid('name');
  if (component !== undefined && !isVerbName(component)) throw invalid('component');
  if (verb !== undefined && !isVerbName(verb)) throw invalid('verb');
  if (verb === 'exec' && (tail !== '' || !(isUpgrade || EXEC_QUERY.test(query))))
    throw new Refusal(400, 'parse', 'exec takes no path and no query, except a container');
  checkTail(tail);
}

export function checkTail(tail: string): void {
  if (hasDotSegment(tail)) {
    throw new Refusal(400, 'parse', 'the path may not hold a "." or ".." segment, in any spelling');
  }
}

function invalid(part: string): Refusal {
  return new Refusal(400, 'parse', `the ${part} in the address is not a valid Kubernetes name`);
}
