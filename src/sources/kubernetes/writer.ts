import type { CoreV1Event } from '@kubernetes/client-node';
import { type Manifest, textAt } from '../../contract/dot-path.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { Outage } from '../../contract/refusal.js';
import type { ApiServer } from '../../kube/api-server.js';
import { clock } from '../../support/clock.js';
import { FIELD_MANAGER, type ObjectWriter, type PatchResult } from '../object-writer.js';
import { getObject } from './store.js';

export class KubernetesWriter implements ObjectWriter {
  constructor(private readonly control: ApiServer) {}

  read(ref: ObjectRef): Promise<Manifest | undefined> {
    return this.control.asGateway({ ...getObject(ref, false), step: 'resolve' });
  }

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
    throw new Outage('resolve', `PATCH ${path}: ${status} ${message}`, denial);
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
