import type { KubernetesSettings } from '../../config/schema.js';
import type { Caller, TokenCaller } from '../../contract/caller.js';
import { isRecord, listAt, type Manifest, textAt, walk } from '../../contract/dot-path.js';
import { ACTIVITY_ANNOTATION, type Marker } from '../../contract/marker.js';
import type { Permission } from '../../contract/permission.js';
import { messageOf, Refusal } from '../../contract/refusal.js';
import { FAROS_GROUP, FAROS_VERSION, type Subject } from '../../contract/subject.js';
import type { ControlPlane, Reach, Source } from '../source.js';
import { ApiServer, type Call } from './api-server.js';
import { Kubeconfig } from './kubeconfig.js';

/** Every name that reaches a path here has passed a check in contract/names.ts, so none needs escaping. */
export class KubernetesSource implements Source {
  readonly reach: Reach;
  readonly controlPlane: ControlPlane;

  private constructor(
    private readonly settings: KubernetesSettings,
    private readonly control: ApiServer,
    private readonly runtime: ApiServer,
    readonly apiCalls: ReadonlyMap<string, number>,
  ) {
    this.controlPlane = {
      access: () => control.access(),
      authenticationConfigMap: () =>
        control.asGateway({
          step: 'authenticate',
          path: '/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication',
        }),
    };
    this.reach =
      settings.transport === 'direct'
        ? { type: 'pods', pod: (namespace, name) => this.runtimeObject('pods', namespace, name) }
        : { type: 'apiserver', access: () => runtime.access() };
  }

  static async open(settings: KubernetesSettings, maxInFlight: number): Promise<KubernetesSource> {
    const apiCalls = new Map<string, number>();
    const open = async (key: 'kubeconfig' | 'runtimeKubeconfig'): Promise<ApiServer> => {
      try {
        return await ApiServer.open(Kubeconfig.forGateway(settings[key]), maxInFlight, apiCalls);
      } catch (error) {
        throw new Error(`kubernetes.${key}: ${messageOf(error)}; point it at a working kubeconfig`);
      }
    };
    const control = await open('kubeconfig');
    const runtime = settings.runtimeKubeconfig ? await open('runtimeKubeconfig') : control;
    return new KubernetesSource(settings, control, runtime, apiCalls);
  }

  readAs(caller: TokenCaller, subject: Subject): Promise<Manifest> {
    return this.asCaller(caller, this.subjectCall(subject));
  }

  async allows(caller: Caller, subject: Subject, permission: Permission): Promise<boolean> {
    const { kind, namespace, name, workspace } = subject;
    const { group, version, resource } = kind;
    const resourceAttributes = { group, version, resource, namespace, name, ...permission };
    const review = (kind: string, identity?: object): Call =>
      this.review(workspace, 'authorization.k8s.io/v1', kind, { resourceAttributes, ...identity });
    const answer =
      caller.type === 'token'
        ? await this.asCaller(caller, review('SelfSubjectAccessReview'))
        : await this.control.asGateway(review('SubjectAccessReview', caller.identity));
    return walk(answer, 'status.allowed') === true;
  }

  async userName(caller: TokenCaller, workspace: string | undefined): Promise<string> {
    const review = await this.asCaller(
      caller,
      this.review(workspace, 'authentication.k8s.io/v1', 'SelfSubjectReview'),
    );
    return textAt(review, 'status.userInfo.username') ?? '';
  }

  read(subject: Subject): Promise<Manifest | undefined> {
    return this.control.asGateway(this.subjectCall(subject));
  }

  template(name: string): Promise<Manifest | undefined> {
    const path = `/apis/${FAROS_GROUP}/${FAROS_VERSION}/templates/${name}`;
    return this.control.asGateway({ step: 'contract', path });
  }

  service(namespace: string, name: string): Promise<Manifest | undefined> {
    return this.runtimeObject('services', namespace, name);
  }

  async endpointSlices(namespace: string, service: string): Promise<readonly Manifest[]> {
    const selector = encodeURIComponent(`kubernetes.io/service-name=${service}`);
    const path = `/apis/discovery.k8s.io/v1/namespaces/${namespace}/endpointslices?labelSelector=${selector}`;
    return listAt(await this.runtime.asGateway({ step: 'confine', path }), 'items').filter(isRecord);
  }

  secret(namespace: string, name: string): Promise<Manifest | undefined> {
    return this.runtimeObject('secrets', namespace, name);
  }

  async markActivity({ apiVersion, namespace, resource, name }: Marker, time: Date): Promise<void> {
    const path = `/apis/${apiVersion}/namespaces/${namespace}/${resource}/${name}`;
    const body = { metadata: { annotations: { [ACTIVITY_ANNOTATION]: time.toISOString() } } };
    const patched = await this.runtime.asGateway({ step: 'relay', method: 'PATCH', path, body });
    if (!patched) throw new Error(`${resource} "${name}" does not exist in namespace "${namespace}"`);
  }

  async close(): Promise<void> {
    await Promise.all([...new Set([this.control, this.runtime])].map((server) => server.close()));
  }

  private runtimeObject(resource: string, namespace: string, name: string): Promise<Manifest | undefined> {
    return this.runtime.asGateway({
      step: 'confine',
      path: `/api/v1/namespaces/${namespace}/${resource}/${name}`,
    });
  }

  private async asCaller(caller: TokenCaller, call: Call): Promise<Manifest> {
    const { status, body } = await this.control.asCaller(caller.token, call);
    if (status === 401) throw new Refusal(401, 'authorize', 'the API server does not accept this token');
    if (status === 403 || status === 404) {
      throw new Refusal(status, 'authorize', textAt(body, 'message') ?? `the API server answered ${status}`);
    }
    return body;
  }

  private subjectCall({ kind, namespace, name, workspace }: Subject): Call {
    const scope = kind.namespaced ? `/namespaces/${namespace}` : '';
    return this.inWorkspace(
      workspace,
      `/apis/${kind.group}/${kind.version}${scope}/${kind.resource}/${name}`,
    );
  }

  private review(workspace: string | undefined, apiVersion: string, kind: string, spec?: Manifest): Call {
    const call = this.inWorkspace(workspace, `/apis/${apiVersion}/${kind.toLowerCase()}s`);
    return { ...call, method: 'POST', body: { apiVersion, kind, spec } };
  }

  private inWorkspace(workspace: string | undefined, path: string): Call {
    return { step: 'authorize', path, workspace: this.settings.kcp ? workspace : undefined };
  }
}
