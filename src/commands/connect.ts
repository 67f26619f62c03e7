import { readFileSync } from 'node:fs';
import { Client } from '../client/client.js';
import type { ClientOptions } from '../client/connection.js';
import type { InstanceRef } from '../client/transport.js';

export interface ClientFlags extends Omit<ClientOptions, 'ca'> {
  readonly certificateAuthority?: string;
  readonly namespace?: string;
  readonly component?: string;
}

/** The client and the instance that a command's `[RESOURCE/]NAME` and flags stand for. */
export function connect(target: string, flags: ClientFlags): { client: Client; ref: InstanceRef } {
  const [, typed = 'instances', name] = /^(?:([^/]+)\/)?([^/]+)$/.exec(target) ?? [];
  if (name === undefined) throw new Error(`"${target}" is neither NAME nor RESOURCE/NAME`);
  // As with kubectl, the resource may be in any case, and -n means nothing to a cluster-scoped one.
  const resource = typed.toLowerCase().replace(/^instance$/, 'instances');
  const namespace = resource === 'instances' ? undefined : flags.namespace;
  const ca = flags.certificateAuthority && readFileSync(flags.certificateAuthority);
  return {
    client: new Client({ ...flags, ca }),
    ref: { resource, name, namespace, component: flags.component },
  };
}
