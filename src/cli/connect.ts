import { readFileSync } from 'node:fs';
import { Client } from '../client/client.js';
import type { ClientOptions } from '../client/connection.js';
import type { InstanceRef } from '../client/transport.js';
import { oneLine, printNotice, printWarning } from './terminal.js';

export interface ClientFlags extends Omit<ClientOptions, 'ca' | 'onWarning' | 'onWaking'> {
  readonly certificateAuthority?: string;
  readonly namespace?: string;
  readonly component?: string;
  readonly replica?: string;
}

/** The client and the instance that a command's `[RESOURCE/]NAME` and flags stand for. */
export function connect(target: string, flags: ClientFlags): { client: Client; ref: InstanceRef } {
  const [, typed, name] = /^(?:([^/]+)\/)?([^/]+)$/.exec(target) ?? [];
  if (name === undefined) throw new Error(`"${target}" is neither NAME nor RESOURCE/NAME`);
  const resource = resourceNamed(typed);
  // As with kubectl, -n means nothing to a cluster-scoped resource.
  const namespace = resource === 'instances' ? undefined : flags.namespace;
  const ca = flags.certificateAuthority && readFileSync(flags.certificateAuthority);
  return {
    client: new Client({
      ...flags,
      ca,
      onWarning: (message) => printWarning(oneLine(message)),
      onWaking: () => printNotice(`${name} is waking; waiting for it`),
    }),
    ref: { resource, name, namespace, component: flags.component, replica: flags.replica },
  };
}

/** As with kubectl, a resource may be in any case. */
export function resourceNamed(typed = 'instances'): string {
  return typed.toLowerCase().replace(/^instance$/, 'instances');
}
