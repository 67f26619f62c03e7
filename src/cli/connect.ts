import { readFileSync } from 'node:fs';
import { Client } from '../client/client.js';
import type { ClientOptions } from '../client/connection.js';
import type { InstanceRef } from '../client/rest-client.js';
import { printNotice, printWarning } from './terminal.js';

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
  const onWaking = (): void => printNotice(`${name} is waking; waiting for it`);
  return {
    client: new Client({ ...clientOptions(flags), onWaking }),
    ref: { resource, name, namespace, component: flags.component, replica: flags.replica },
  };
}

export function clientOptions(flags: ClientFlags): ClientOptions {
  const ca = flags.certificateAuthority && readFileSync(flags.certificateAuthority);
  return { ...flags, ca, onWarning: printWarning };
}

/** As with kubectl, a resource may be in any case. */
export function resourceNamed(typed = 'instances'): string {
  return typed.toLowerCase().replace(/^instance$/, 'instances');
}
