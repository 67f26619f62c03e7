import type { V1Lease } from '@kubernetes/client-node';
import { z } from 'zod';
import { pagesOf } from '../../../contract/collection.js';
import { annotationOf, jsonIn, type Manifest, textAt } from '../../../contract/dot-path.js';
import { Outage } from '../../../contract/refusal.js';
import { type Answer, type ApiCall, outageOf } from '../../../kube/api-call.js';
import type { ApiServer } from '../../../kube/api-server.js';
import { ApiCollection } from '../../../kube/collection.js';
import { pathOf } from '../../../sources/kubernetes/store.js';
import { RevocationList } from './revocation-list.js';

export const LEASES = { group: 'coordination.k8s.io', version: 'v1', resource: 'leases', isOfRuntime: true };
/** Both a label and the annotation that holds the list. */
export const REVOKED = 'sluice.dev/revoked';
const PAGE_SIZE = 100;

const entriesSchema = z.record(z.string(), z.tuple([z.number(), z.number()]));

export interface Stored {
  readonly list: RevocationList;
  /** Absent if there is no Lease. */
  readonly resourceVersion: string | undefined;
}

export function leaseNameOf(list: string): string {
  return `sluice-revoked-${list}`;
}

function listIfValid(lease: Manifest): RevocationList | undefined {
  const { data } = entriesSchema.safeParse(jsonIn(String(annotationOf(lease, REVOKED))));
  return data && new RevocationList(data);
}

export function listIn(lease: Manifest): RevocationList {
  const list = listIfValid(lease);
  if (list) return list;
  const detail = `the annotation ${REVOKED} of Lease "${textAt(lease, 'metadata.name')}" is malformed`;
  throw new Outage('authenticate', detail, 'the list of what is revoked cannot be read');
}

/** Each list as a Lease. With a right to ConfigMaps, the gateway could change its own config and its block list. */
export class Leases {
  private readonly path: string;

  constructor(
    private readonly server: ApiServer,
    readonly namespace: string,
  ) {
    this.path = pathOf(LEASES, namespace);
  }

  async read(list: string): Promise<Stored> {
    const { status, body } = await this.send({ path: `${this.path}/${leaseNameOf(list)}` }, [404]);
    if (status === 404) return { list: RevocationList.EMPTY, resourceVersion: undefined };
    return { list: listIn(body), resourceVersion: textAt(body, 'metadata.resourceVersion') };
  }

  /** False if the Lease has changed since it had that version. */
  async write(name: string, { list, resourceVersion }: Stored): Promise<boolean> {
    const metadata = {
      name: leaseNameOf(name),
      resourceVersion,
      labels: { [REVOKED]: 'true' },
      annotations: { [REVOKED]: JSON.stringify(list) },
    };
    const body = { metadata } satisfies V1Lease;
    const { status } = await (resourceVersion
      ? this.send({ method: 'PUT', path: `${this.path}/${metadata.name}`, body }, [404, 409])
      : this.send({ method: 'POST', path: this.path, body }, [409]));
    return status < 300;
  }

  async deleteExpired(now: number): Promise<void> {
    const leases = new ApiCollection(this.server, { step: 'authenticate', path: this.path });
    for await (const { items } of pagesOf(leases, { labelSelector: REVOKED, limit: PAGE_SIZE })) {
      for (const lease of items.filter((each) => (listIfValid(each)?.expiresAt ?? Infinity) <= now)) {
        const body = { preconditions: { resourceVersion: textAt(lease, 'metadata.resourceVersion') } };
        const path = `${this.path}/${textAt(lease, 'metadata.name')}`;
        await this.send({ method: 'DELETE', path, body }, [404, 409]);
      }
    }
  }

  private async send(request: Omit<ApiCall, 'step'>, expected: readonly number[]): Promise<Answer> {
    const call = { ...request, step: 'authenticate' } as const;
    const answer = await this.server.read(call, undefined);
    if (answer.status >= 300 && !expected.includes(answer.status)) throw outageOf(call, answer);
    return answer;
  }
}
