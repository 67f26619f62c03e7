import { readFileSync } from 'node:fs';
import { Client } from '../client/client.js';
import type { ClientOptions } from '../client/connection.js';
import { hasStatus } from '../client/errors.js';
import type { InstanceRef, RestClient } from '../client/rest-client.js';
import type { InstanceIndex } from '../protocol/index-document.js';
import { findByName, findByResource } from './find-object.js';
import { INSTANCES, isUnavailable, resourceNamed } from './kinds.js';
import { printNotice, printWarning } from './terminal.js';

export interface ClientFlags extends Omit<ClientOptions, 'ca' | 'onWarning' | 'onWaking'> {
  readonly certificateAuthority?: string;
  readonly namespace?: string;
  readonly component?: string;
  readonly container?: string;
  readonly replica?: string;
}

interface Connected {
  readonly client: Client;
  readonly ref: InstanceRef;
}

/** A command's first look at the index is the one by which its object was found. */
class CommandClient extends Client {
  firstIndex: InstanceIndex | undefined;

  get rest(): RestClient {
    return this.gateway;
  }

  override async describe(...call: Parameters<Client['describe']>): Promise<InstanceIndex> {
    const index = this.firstIndex;
    this.firstIndex = undefined;
    return index ?? super.describe(...call);
  }
}

/** The client and the object that a command's `[RESOURCE/]NAME` and flags stand for. */
export function connect(target: string, flags: ClientFlags, signal?: AbortSignal): Promise<Connected> {
  return callObject(target, flags, async (client, ref) => {
    client.firstIndex = await client.describe(ref, { signal });
    return { client, ref };
  });
}

/** Calls the object as it is written, where a bare name is an Instance. Only if there is none does it look further. */
export async function callObject<Result>(
  target: string,
  flags: ClientFlags,
  call: (client: CommandClient, ref: InstanceRef) => Promise<Result>,
): Promise<Result> {
  const [, typed, name] = /^(?:([^/]+)\/)?([^/]+)$/.exec(target) ?? [];
  if (name === undefined) throw new Error(`"${target}" is neither NAME nor RESOURCE/NAME`);
  const resource = resourceNamed(typed);
  const { component, container, replica } = flags;
  // As with kubectl, -n means nothing to a cluster-scoped resource.
  const namespace = resource === INSTANCES ? undefined : flags.namespace;
  const ref = { resource, name, namespace, component, container, replica };
  const onWaking = (): void => printNotice(`${name} is waking; waiting for it`);
  const client = new CommandClient({ ...clientOptions(flags), onWaking });
  try {
    return await call(client, ref);
  } catch (error) {
    let found: InstanceRef | undefined;
    if (!typed && isUnavailable(error)) found = await findByName(client.rest, name, flags.namespace);
    if (typed && hasStatus(error, 404) && error.step === 'parse')
      found = await findByResource(client.rest, ref);
    if (!found) throw error;
    return call(client, { ...ref, ...found });
  }
}

export function clientOptions(flags: ClientFlags): ClientOptions {
  const ca = flags.certificateAuthority && readFileSync(flags.certificateAuthority);
  return { ...flags, ca, onWarning: printWarning };
}
