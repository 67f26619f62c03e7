import type { Config } from '../../config/config.js';
import type { Contract, ExecVerb, ServiceVerb } from '../../contract/contract.js';
import type { Manifest } from '../../contract/dot-path.js';
import { serviceVerbOf } from '../../contract/exec.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';
import type { ServicePort } from '../confinement/confine.js';
import { resolveTarget, type Target, templateNameOf } from '../confinement/resolve.js';
import { apiServerTransport } from '../transport/api-server.js';
import { directTransport } from '../transport/direct.js';
import type { Transport } from '../transport/transport.js';

// The checks that need neither a caller nor a running Pod. The server and `sluice render` both make them.

/** Each reads an object, checks it, and gives what is needed of it. */
export interface CheckedReads {
  contract(template: string): Promise<Contract>;
  servicePort(target: Target): Promise<ServicePort>;
  token(target: Target): Promise<string | undefined>;
}

export interface CheckContext {
  readonly transport: Transport;
  readonly lookups: CheckedReads;
}

export interface Described {
  readonly ref: ObjectRef;
  readonly object: Manifest;
  readonly contract: Contract;
}

/** A verb whose Service and Secret lie in the runtime namespace. */
export interface Confined {
  readonly verb: ServiceVerb;
  readonly target: Target;
  readonly port: ServicePort;
  readonly token: string | undefined;
}

export function transportOf({ kubernetes }: Config): Transport {
  return kubernetes?.transport === 'apiserver' ? apiServerTransport : directTransport;
}

export async function findContract(
  ref: ObjectRef,
  object: Manifest,
  { lookups }: Pick<CheckContext, 'lookups'>,
): Promise<Contract> {
  return ref.kind.contract ?? lookups.contract(templateNameOf(object));
}

export async function confineVerb(
  { ref, object, contract }: Described,
  declared: ServiceVerb | ExecVerb,
  { transport, lookups }: CheckContext,
): Promise<Confined> {
  const verb = serviceVerbOf(contract, declared, object);
  const target = resolveTarget(ref, object, contract, verb);
  if (verb.type === 'tunnel') transport.requireDirect('carries no raw TCP; this verb');
  const port = await lookups.servicePort(target);
  if (port.isUnlisted && !transport.isDirect) {
    const problem = `Service "${target.service}" lists no ports, and services/proxy needs one`;
    throw new Refusal(409, 'confine', `${problem}; add it, or use "kubernetes.transport: direct"`);
  }
  return { verb, target, port, token: await lookups.token(target) };
}
