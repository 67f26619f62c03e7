import type { CoreV1Event } from '@kubernetes/client-node';
import { type Manifest, textAt } from '../../contract/dot-path.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { MissingRight, Outage } from '../../contract/refusal.js';
import type { ApiServer } from '../../kube/api-server.js';
import { clock } from '../../support/clock.js';
import { getObject } from './store.js';

export const FIELD_MANAGER = 'sluice';

type PatchResult =
  | { readonly type: 'patched'; readonly object: Manifest }
  /** The object has changed or gone since the patch was made. */
  | { readonly type: 'conflict' }
  /** The object's schema or an admission policy does not allow the result. */
  | { readonly type: 'invalid'; readonly message: string };

/** Changes tenants' objects, with the gateway's own credential. Not being able to is a thrown Outage. */
export class ObjectWriter {
  constructor(private readonly control: ApiServer) {}

  /** From the API server itself, for a patch that is conditional on it. */
  read(ref: ObjectRef): Promise<Manifest | undefined> {
    return this.control.asGateway({ ...getObject(ref, false), step: 'resolve' });
  }

  /** With a merge patch. */
  async patch(ref: ObjectRef, body: Manifest): Promise<PatchResult> {
    const { path } = getObject(ref, false);
    const answer = await this.control.read(
      { step: 'resolve', method: 'PATCH', path, query: `?fieldManager=${FIELD_MANAGER}`, body },
      undefined,
    );
    const { status } = answer;
    const message = textAt(answer.body, 'message') ?? '';
    if (status === 200) return { type: 'patched', object: answer.body };
    if (status === 409 || status === 404) return { type: 'conflict' };
    if (status === 400 || status === 422) return { type: 'invalid', message };
    const denial = status === 403 ? `the gateway may not patch ${ref.kind.resource} here` : undefined;
    // An admission policy's denial is a 403 too.
    const Failure = denial && message.includes('cannot patch resource') ? MissingRight : Outage;
    throw new Failure('resolve', `PATCH ${path}: ${status} ${message}`, denial);
  }

  async recordEvent(object: Manifest, reason: string, message: string): Promise<void> {
    const paths = ['apiVersion', 'kind', 'metadata.name', 'metadata.namespace', 'metadata.uid'];
    const [apiVersion, kind, name, namespace, uid] = paths.map((path) => textAt(object, path));
    const now = new Date(clock.wallTime());
    const body = {
      metadata: { generateName: `${name}-` },
      involvedObject: { apiVersion, kind, name, namespace, uid },
      type: 'Normal',
      reason,
      message,
      source: { component: FIELD_MANAGER },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    } satisfies CoreV1Event;
    const path = `/api/v1/namespaces/${namespace ?? 'default'}/events`;
    await this.control.asGateway({ step: 'resolve', method: 'POST', path, body });
  }
}
