import type { Config } from '../config/load.js';
import { confineSecret, confineService } from '../contract/confine.js';
import { type Contract, checkMethod, type Verb } from '../contract/contract.js';
import { field, isRecord, type Manifest, walk } from '../contract/dot-path.js';
import { noRawTcp } from '../contract/endpoints.js';
import { agentVerb } from '../contract/exec.js';
import { Refusal, type Step } from '../contract/refusal.js';
import { resolveTarget, templateNameOf } from '../contract/resolve.js';
import { type Kind, type Subject, subjectOf } from '../contract/subject.js';
import { contractOfTemplate } from '../contract/template.js';
import type { Manifests } from '../sources/files/manifests.js';

/** One verb of one instance, or an instance that has none. */
export interface RenderedRoute {
  readonly instance: string;
  readonly verb?: string;
  readonly methods?: readonly string[];
  readonly target?: string;
  readonly refusal?: { readonly code: number; readonly step: Step; readonly message: string };
}

/** Where each verb leads, by the server's own checks, less those that need a caller or a running Pod. */
export function renderRoutes(manifests: Manifests, config: Config): RenderedRoute[] {
  return [...config.catalog.kinds.values()].flatMap((kind) =>
    manifests
      .objectsOf(kind)
      .flatMap(({ namespace, name, object }) =>
        subjectsOf(kind, namespace, name, object, config).flatMap((subject) =>
          routesOf(subject, object, manifests, config),
        ),
      ),
  );
}

function subjectsOf(
  kind: Kind,
  namespace: string | undefined,
  name: string,
  object: Manifest,
  config: Config,
): Subject[] {
  // On kcp, an object says which logical cluster it was read from.
  const cluster = field(walk(object, 'metadata.annotations'), 'kcp.io/cluster');
  const workspace = config.catalog.workspace ?? (typeof cluster === 'string' ? cluster : config.workspace);
  const members = kind.members && walk(object, kind.members.path);
  const namespaces = kind.members ? Object.keys(isRecord(members) ? members : {}) : [namespace];
  return (namespaces.length > 0 ? namespaces : [undefined]).map((each) =>
    subjectOf(kind, workspace, each, name),
  );
}

function routesOf(subject: Subject, object: Manifest, manifests: Manifests, config: Config): RenderedRoute[] {
  const { kind, namespace, name } = subject;
  const instance = [kind.resource, namespace, name].filter(Boolean).join('/');
  if (kind.members && namespace === undefined)
    return [{ instance, target: `no members at ${kind.members.path}` }];

  let contract: Contract;
  try {
    const template = kind.contract ? undefined : manifests.template(templateNameOf(object));
    // Such an instance has no verb to be refused.
    if (template && !walk(template, 'spec.dataPlane')) return [{ instance, target: 'no data plane' }];
    contract = kind.contract ?? contractOfTemplate(templateNameOf(object), template);
  } catch (error) {
    return [{ instance, refusal: refusalOf(error) }];
  }

  const ofComponents = [...contract.components].flatMap(([component, verbs]) =>
    [...verbs].map(([name, verb]) => [`${component}/${name}`, verb] as const),
  );
  return [...contract.verbs, ...ofComponents].map(([verbName, verb]) => {
    const route = { instance, verb: verbName, methods: verb.methods };
    try {
      return { ...route, target: targetOf(verbName, verb) };
    } catch (error) {
      return { ...route, refusal: refusalOf(error) };
    }
  });

  function targetOf(verbName: string, declared: Verb): string {
    if (declared.type === 'status') return 'the status';
    if (declared.type === 'tunnel') checkMethod(declared, verbName, 'GET', 'websocket');
    const verb =
      declared.type === 'exec'
        ? agentVerb(contract, declared, object, config.exec.networkPhaseTemplates)
        : declared;
    const target = resolveTarget(subject, object, contract, verb);
    if (verb.type === 'tunnel' && config.kubernetes?.transport === 'apiserver') throw noRawTcp();

    if (manifests.has('services'))
      confineService(target, manifests.find('services', target.namespace, target.service));
    if (manifests.has('secrets') && target.secret)
      confineSecret(target, manifests.find('secrets', target.namespace, target.secret));
    const address = `${target.namespace}/${target.service}:${target.port}`;
    if (verb.type === 'tunnel') return `${address} (TCP)`;
    return `${address}${verb.upstreamPath}${target.secret ? ` (token from ${target.secret})` : ''}`;
  }
}

function refusalOf(error: unknown): RenderedRoute['refusal'] {
  if (!(error instanceof Refusal)) throw error;
  return { code: error.code, step: error.step, message: error.message };
}
