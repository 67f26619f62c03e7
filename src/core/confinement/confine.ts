import { field, listAt, type Manifest, textAt, walk } from '../../contract/dot-path.js';
import { missingLabel } from '../../contract/labels.js';
import { isPort } from '../../contract/names.js';
import { Refusal } from '../../contract/refusal.js';
import type { Target } from './resolve.js';

export interface ServicePort {
  /** Empty for a Service's only port, if it has no name. */
  readonly name: string;
  readonly number: number;
  /** The Service's primary IP family. */
  readonly family: unknown;
  /** The Service lists no ports, so `number` is the Pod's own. */
  readonly isUnlisted?: boolean;
  /** By its `appProtocol`. */
  readonly isHttp2?: boolean;
}

const HTTP2_PROTOCOL = /^(?:kubernetes\.io\/h2c|grpc)$/i;
const HEADER_VALUE = /^[ -~]+$/;

/** The port that the target names, on a Service that cannot lead out of the namespace. */
export function confineService(target: Target, service: Manifest | undefined): ServicePort {
  const label = `Service "${target.service}"`;
  checkOwned(label, service, target);
  if (walk(service, 'spec.type') === 'ExternalName') throw refuse(`${label} is an ExternalName`);

  const family = listAt(service, 'spec.ipFamilies')[0];
  const listed = listAt(service, 'spec.ports');
  if (listed.length === 0) {
    const number = Number(target.port);
    if (!isPort(number))
      throw refuse(`${label} has no TCP port "${target.port}"; it lists none, so only a number will do`);
    return { name: '', number, family, isUnlisted: true };
  }

  const ports = listed.filter((port) => (field(port, 'protocol') ?? 'TCP') === 'TCP');
  const port =
    ports.find((port) => field(port, 'name') === target.port) ??
    ports.find((port) => field(port, 'port') === Number(target.port));
  const number = field(port, 'port');
  if (typeof number !== 'number') throw refuse(`${label} has no TCP port "${target.port}"`);
  const isHttp2 = HTTP2_PROTOCOL.test(textAt(port, 'appProtocol') ?? '');
  return { name: textAt(port, 'name') ?? '', number, family, isHttp2 };
}

/** The control token. Other types of Secret hold credentials that no workload may be handed. */
export function confineSecret(target: Target, secret: Manifest | undefined): string {
  const label = `Secret "${target.secret}"`;
  checkOwned(label, secret, target);
  if ((field(secret, 'type') ?? 'Opaque') !== 'Opaque') throw refuse(`${label} is not of type Opaque`);

  const stored =
    textAt(secret, 'stringData.token') ?? Buffer.from(textAt(secret, 'data.token') ?? '', 'base64');
  const token = stored.toString().trim();
  if (token === '') throw notYet(`${label} has no text under its "token" key`);
  if (!HEADER_VALUE.test(token)) throw refuse(`the token in ${label} is not one line of printable ASCII`);
  return token;
}

function checkOwned(label: string, object: Manifest | undefined, target: Target): void {
  if (!object) throw notYet(`${label} does not exist in namespace "${target.namespace}"`);
  const missing = missingLabel(object, target.labels);
  if (missing) throw refuse(`${label} lacks the label ${missing} (serviceLabels)`);
}

/** For what a controller may be about to make. Callers try a 503 again, and give up on a 409. */
function notYet(message: string): Refusal {
  return new Refusal(503, 'confine', message);
}

function refuse(message: string): Refusal {
  return new Refusal(409, 'confine', message);
}
