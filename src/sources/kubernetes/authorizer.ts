import type { V1SubjectAccessReviewSpec, V1UserInfo } from '@kubernetes/client-node';
import { z } from 'zod';
import type { Caller, Identity, TokenCaller } from '../../contract/caller.js';
import { type Manifest, textAt, walk } from '../../contract/dot-path.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import type { Permission } from '../../contract/permission.js';
import { Outage, Refusal, UnverifiedDenial } from '../../contract/refusal.js';
import type { AccountName } from '../../contract/service-account.js';
import type { ApiCall } from '../../kube/api-call.js';
import type { ApiServer } from '../../kube/api-server.js';
import type { Authorizer } from '../authorizer.js';
import { getObject } from './store.js';

const ANONYMOUS = 'system:anonymous';

const userInfoSchema = z.object({
  username: z.string().default(''),
  uid: z.string().optional(),
  groups: z.array(z.string()).default([]),
  extra: z.record(z.string(), z.array(z.string())).default({}),
} satisfies { [Key in keyof V1UserInfo]-?: z.ZodType<V1UserInfo[Key]> });

/** Asks the API server. No rule is evaluated here. */
export class KubernetesAuthorizer implements Authorizer {
  constructor(
    private readonly control: ApiServer,
    private readonly kcp: boolean,
    readonly ttlMs: number,
    private readonly onRead?: (ref: ObjectRef, object: Manifest) => void,
  ) {}

  async readAs(caller: TokenCaller, ref: ObjectRef): Promise<Manifest> {
    const object = await this.asVerifiedCaller(caller, getObject(ref, this.kcp));
    this.onRead?.(ref, object);
    return object;
  }

  async allows(caller: Caller, ref: ObjectRef, permission: Permission): Promise<boolean> {
    const { kind, namespace, name, workspace } = ref;
    const { group, version, resource } = kind;
    const { verb, subresource } = permission;
    const resourceAttributes = { group, version, resource, subresource, namespace, name, verb };
    const review = (kind: string, subject?: V1SubjectAccessReviewSpec): ApiCall =>
      this.review(workspace, 'authorization.k8s.io/v1', kind, { resourceAttributes, ...subject });
    const answer =
      caller.type === 'token'
        ? await this.asVerifiedCaller(caller, review('SelfSubjectAccessReview'))
        : await this.control.asGateway(review('SubjectAccessReview', subjectOf(caller.identity)));
    return walk(answer, 'status.allowed') === true;
  }

  async identify(caller: TokenCaller, workspace: string | undefined): Promise<Identity> {
    const review = this.review(workspace, 'authentication.k8s.io/v1', 'SelfSubjectReview');
    const answer = await this.asCaller(caller, review).catch((error) => {
      throw this.kcp && isDenial(error) ? new UnverifiedDenial(error.message) : error;
    });
    const userInfo = walk(answer, 'status.userInfo') ?? {};
    const { username: user, uid, groups, extra } = userInfoSchema.parse(userInfo);
    if (this.kcp && user === ANONYMOUS) throw new UnverifiedDenial('kcp does not accept this token');
    return { user, uid, groups, extra };
  }

  async serviceAccount({ namespace, name }: AccountName): Promise<Manifest | undefined | 'unknown'> {
    if (this.kcp) return 'unknown';
    const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${name}`;
    const { status, body } = await this.control.read({ step: 'authenticate', path }, undefined);
    if (status === 404) return undefined;
    if (status === 403) return 'unknown';
    if (status !== 200) throw new Outage('authenticate', `GET ${path}: ${status}`);
    const uid = textAt(body, 'metadata.uid');
    return { metadata: { uid, creationTimestamp: textAt(body, 'metadata.creationTimestamp') } };
  }

  /** kcp answers a bad token with 403, so a denial there is followed by asking whose token it is. */
  private async asVerifiedCaller(caller: TokenCaller, call: ApiCall): Promise<Manifest> {
    try {
      return await this.asCaller(caller, call);
    } catch (denial) {
      if (!this.kcp || !isDenial(denial)) throw denial;
      const failure = await this.identify(caller, call.workspace).catch((error: unknown) => error);
      throw failure instanceof Refusal ? new UnverifiedDenial(denial.message) : denial;
    }
  }

  private async asCaller(caller: TokenCaller, call: ApiCall): Promise<Manifest> {
    const { status, body } = await this.control.asCaller(caller.token, call);
    if (status === 401) throw new Refusal(401, 'authorize', 'the API server does not accept this token');
    if (status === 403 || status === 404) {
      throw new Refusal(status, 'authorize', textAt(body, 'message') ?? `the API server answered ${status}`);
    }
    return body;
  }

  private review(
    workspace: string | undefined,
    apiVersion: string,
    kind: string,
    spec?: V1SubjectAccessReviewSpec,
  ): ApiCall {
    return {
      step: 'authorize',
      method: 'POST',
      path: `/apis/${apiVersion}/${kind.toLowerCase()}s`,
      workspace: this.kcp ? workspace : undefined,
      body: { apiVersion, kind, spec },
    };
  }
}

function subjectOf({ user, uid, groups, extra }: Identity): V1SubjectAccessReviewSpec {
  return { user, uid, groups: [...groups], extra: extra as Record<string, string[]> };
}

function isDenial(error: unknown): error is Refusal {
  return error instanceof Refusal && error.code === 403;
}
