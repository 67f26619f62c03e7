import type { Config } from '../config/load.js';
import { basePath } from '../contract/api-access.js';
import type { TokenCaller } from '../contract/caller.js';
import { hasDotSegment } from '../contract/dot-segments.js';
import { Refusal } from '../contract/refusal.js';
import type { ControlPlaneProxy } from '../relay/control-plane-proxy.js';
import type { ControlPlane, Source } from '../sources/source.js';
import type { Admission } from './admission.js';
import type { Call } from './call.js';

// A kcp workspace may be a path here, such as root:org, because no runtime namespace is derived from it.
const KUBERNETES_PATH = /^(?:\/clusters\/([-a-z0-9:]+))?(\/(?:api|apis|version|openapi)(?:\/[^?]*)?)(?:\?|$)/;
const OWN_GROUP = /^\/apis\/subresources\.sluice\.dev(?:\/|$)/;
const WATCH = /[?&](?:watch|follow)=(?!(?:false|0)(?:&|$))|\/v\d\w*\/watch\//i;
// What follows is a workload's path, which no record holds.
const PROXY_TAIL = /(?<=\/proxy)\/.*/;

/** A request for the rest of the Kubernetes API. */
export interface KubernetesPath {
  readonly workspace: string | undefined;
  readonly path: string;
}

/** Serves the rest of the Kubernetes API, so that one kubeconfig reaches both it and the subresources. */
export class FrontDoor {
  private constructor(
    private readonly config: Config,
    private readonly source: Source,
    private readonly controlPlane: ControlPlane,
    private readonly admission: Admission,
    private readonly proxy: ControlPlaneProxy,
  ) {}

  static async open(
    config: Config,
    source: Source,
    controlPlane: ControlPlane,
    admission: Admission,
  ): Promise<FrontDoor> {
    const { ControlPlaneProxy } = await import('../relay/control-plane-proxy.js');
    return new FrontDoor(
      config,
      source,
      controlPlane,
      admission,
      await ControlPlaneProxy.to(await controlPlane.access()),
    );
  }

  match(url: string): KubernetesPath | undefined {
    const [, workspace, path] = KUBERNETES_PATH.exec(url) ?? [];
    if (path === undefined || OWN_GROUP.test(path)) return undefined;
    if (hasDotSegment(path)) throw new Refusal(400, 'parse', 'the path may not hold a "." or ".." segment');
    const only = this.config.catalog.workspace;
    if (only === undefined) return { workspace, path };
    if (workspace !== undefined && workspace !== only) throw new Refusal(404, 'parse', 'no such workspace');
    return { workspace: undefined, path };
  }

  async serve(call: Call, caller: TokenCaller, { workspace, path }: KubernetesPath): Promise<void> {
    if (call.upgrade)
      throw new Refusal(400, 'method', 'the front door carries no upgrades; call the API server itself');
    if (!this.admission.isKnown(caller)) await this.checkToken(caller, workspace);
    const access = await this.controlPlane.access();
    if (!call.isOpen) return;
    call.type = 'frontdoor';
    call.hasNoDeadline = WATCH.test(call.request.url ?? '');
    call.target = path.replace(PROXY_TAIL, '');
    const { timeoutSeconds } = this.config;
    const tooLate = (): void =>
      call.fail(new Refusal(504, 'relay', `not finished within ${timeoutSeconds} s (timeoutSeconds)`));
    const deadline = call.hasNoDeadline ? undefined : setTimeout(tooLate, timeoutSeconds * 1000);
    call.response.once('close', () => {
      clearTimeout(deadline);
      if (call.status === 401) this.admission.forget(caller);
    });
    this.proxy.pass(call, basePath(access.url, workspace) + path, caller.token, access);
  }

  close(): Promise<void> {
    return this.proxy.close();
  }

  /** So that a flood of bad tokens meets the same limits here as on the data plane. */
  private async checkToken(caller: TokenCaller, workspace: string | undefined): Promise<void> {
    await this.admission
      .run(caller, () => this.source.userName(caller, workspace))
      .catch((error: unknown) => {
        // Such a token is good, and what it may do is for the API server to say.
        if (!(error instanceof Refusal && (error.code === 403 || error.code === 404))) throw error;
      });
  }
}
