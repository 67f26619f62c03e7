import type { IdlePolicy } from './idle-policy.js';
import { Refusal } from './refusal.js';

export interface StatusVerb {
  readonly type: 'status';
  readonly methods: readonly string[];
}

/** A verb that leads to a Service: relayed as HTTP, or as raw TCP inside a WebSocket. */
export interface ServiceVerb {
  readonly type: 'http' | 'tunnel';
  readonly methods: readonly string[];
  readonly servicePath: string | undefined;
  readonly serviceName: string | undefined;
  readonly port: string | number | undefined;
  readonly upstreamPath: string;
  readonly stream: boolean;
  readonly upgrade: boolean;
  /** Whether the workload is sent the control token, if the contract has one. */
  readonly sendsToken: boolean;
  /** Whether a browser may open it on an origin of its own. */
  readonly isPreviewable: boolean;
  /** Whether the app gets the preview's `Host`. Only a preview's plan says so. */
  readonly keepsPublicHost?: boolean;
}

export interface ExecVerb {
  readonly type: 'exec';
  readonly methods: readonly string[];
  readonly maxTimeoutSeconds: number;
  readonly maxOutputBytes: number;
  /** Whether it is also offered as a WebSocket, with stdin and a terminal. */
  readonly isInteractive: boolean;
  /** The component's `sync` endpoint, whose Service has the agent. */
  readonly sync: ServiceVerb | undefined;
}

export type Verb = StatusVerb | ServiceVerb | ExecVerb;
export type Verbs = ReadonlyMap<string, Verb>;

export const GET_ONLY: StatusVerb = { type: 'status', methods: ['GET'] };

/** The data plane that a Template or a configured kind declares. */
export interface Contract {
  /** Who declares it, for messages: `Template "browser"`. */
  readonly owner: string;
  readonly template: string | undefined;
  readonly runtimeNamespacePath: string | undefined;
  readonly tokenSecretPath: string | undefined;
  readonly tokenSecretName: string | undefined;
  readonly verbs: Verbs;
  readonly components: ReadonlyMap<string, Verbs>;
  /** Which preview may call which other verb on its own origin, each as `preview=verb`. */
  readonly previewCalls: readonly string[];
  /** As written. A wrong value refuses only previews. */
  readonly previewHost: string | undefined;
  /** The only kind of object that activity may be written on. */
  readonly runtimeResource: { readonly group: string; readonly resource: string } | undefined;
  /** Of Faros' reaper. */
  readonly idleTimeoutSeconds: number;
  readonly idle?: IdlePolicy | undefined;
  /** Why a Template's `idle` is not in force. */
  readonly idleProblem?: string;
}

/** The verbs of a component, or of the instance itself. */
export function verbsOf({ owner, verbs, components }: Contract, component: string | undefined): Verbs {
  const found = component === undefined ? verbs : components.get(component);
  if (!found) throw missing(`${owner} has no component "${component}"; its components: ${names(components)}`);
  return found;
}

export function findVerb(contract: Contract, component: string | undefined, name: string): Verb {
  const { owner, components } = contract;
  const verbs = verbsOf(contract, component);
  const verb = verbs.get(name);
  if (verb) return verb;
  if (component !== undefined) {
    throw missing(`component "${component}" of ${owner} has no verb "${name}"; its verbs: ${names(verbs)}`);
  }
  throw missing(
    `${owner} has no verb "${name}"; its verbs: ${names(verbs)}; its components: ${names(components)}`,
  );
}

/** `upgrade` is the protocols that the request offers to switch to, if any. */
export function checkMethod(verb: Verb, name: string, method: string, upgrade: string | undefined): void {
  if (!verb.methods.includes(method)) {
    throw new Refusal(
      405,
      'method',
      `"${name}" does not take ${method}; it takes ${verb.methods.join(', ')}`,
      {
        allow: verb.methods,
      },
    );
  }
  if (upgrade !== undefined && !('upgrade' in verb && verb.upgrade)) {
    throw new Refusal(400, 'method', `"${name}" takes no upgrade: its contract does not say "upgrade: true"`);
  }
  if (verb.type === 'tunnel' && upgrade?.toLowerCase() !== 'websocket') {
    throw new Refusal(400, 'method', `"${name}" is a TCP tunnel and takes only a WebSocket`);
  }
}

export function checkInteractive(
  { owner, template }: Contract,
  exec: ExecVerb,
  component: string | undefined,
): void {
  if (exec.isInteractive) return;
  const setting = template
    ? 'its annotation sluice.dev/interactive'
    : 'its key "interactive" (sluice.dev/interactive in a Template)';
  throw new Refusal(
    400,
    'method',
    `stdin, a terminal and kubectl cp need interactive exec, but ${owner} does not list "${component}" in ${setting}`,
  );
}

function names(map: ReadonlyMap<string, unknown>): string {
  return [...map.keys()].sort().join(', ') || 'none';
}

function missing(message: string): Refusal {
  return new Refusal(404, 'contract', message);
}
