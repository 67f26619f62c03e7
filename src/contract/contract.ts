import { field, type Manifest } from './dot-path.js';
import { Refusal, type RefusalCode } from './refusal.js';

export interface StatusVerb {
  readonly type: 'status';
  readonly methods: readonly string[];
}

/** What a verb does differently because of its name, or of where it is declared. */
export interface VerbTraits {
  /** It leads to the object's own Pods, with no Service and no agent. */
  readonly isOfPods?: boolean;
  /** Following it is no use of the workload. */
  readonly isLog?: boolean;
  /** Its port is the agent's. A contract does not say which that is. */
  readonly isOfAgent?: boolean;
  /** Each Pod would answer differently, so a call keeps to the oldest. */
  readonly keepsToOneReplica?: boolean;
  /** A write changes only the Pod that gets it. The agent's paths do so under any name. */
  readonly changesOnePod?: 'always' | 'atAgent' | undefined;
}

/** A verb that leads to a port: relayed as HTTP, as raw TCP inside a WebSocket, or to the agent's files. */
export interface ServiceVerb extends VerbTraits {
  readonly type: 'http' | 'tunnel' | 'files';
  readonly methods: readonly string[];
  readonly servicePath: string | undefined;
  readonly serviceName: string | undefined;
  readonly port: string | number | undefined;
  readonly upstreamPath: string;
  readonly stream: boolean;
  readonly upgrade: boolean;
  /** Whether the workload is sent the control token, if the contract has one. */
  readonly sendsToken: boolean;
  /** The `Host` that the workload is sent, in place of its own address. */
  readonly authority?: string | undefined;
}

export interface ExecVerb extends Pick<VerbTraits, 'isOfPods'> {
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
  /** With those of `pods` whose names the data plane leaves free. */
  readonly verbs: Verbs;
  readonly components: ReadonlyMap<string, Verbs>;
  /** What the object's own Pods offer. Without `labels`, those are the Pods that it owns. */
  readonly pods?:
    | { readonly verbs: Verbs; readonly labels: Readonly<Record<string, string>> | undefined }
    | undefined;
  /** For features: a kind's keys, or a Template's annotations. `sluice.dev/tcp-verbs` is `tcpVerbs` here. */
  readonly options: Manifest;
  /** Throws unless the object is in a state to run commands. */
  readonly checkReady?: ((object: Manifest) => void) | undefined;
}

export interface VerbAddress {
  readonly component: string | undefined;
  readonly verb: string;
}

/** As options name a verb. */
export function verbName({ component, verb }: VerbAddress): string {
  return component ? `${component}/${verb}` : verb;
}

/** A kind has a list where a Template has text with commas. */
export function listOption(
  contract: Pick<Contract, 'owner' | 'template' | 'options'>,
  key: string,
): string[] {
  const value = field(contract.options, key);
  if (value === undefined) return [];
  if (typeof value === 'string') return value.split(',').map((entry) => entry.trim());
  if (Array.isArray(value) && contract.template === undefined) return value;
  const problem = `the ${optionName(contract, key)} must be a string`;
  throw new Refusal(409, 'contract', `${contract.owner} is malformed: ${problem}`);
}

/** An option as the contract's owner writes it. */
export function optionName({ template }: Pick<Contract, 'template'>, key: string): string {
  return template ? `annotation sluice.dev/${key.replace(/[A-Z]/g, '-$&').toLowerCase()}` : `key ${key}`;
}

/** The instance's own verbs, and then each component's. */
export function verbsByComponent({ verbs, components }: Contract): (readonly [string | undefined, Verbs])[] {
  return [[undefined, verbs], ...components];
}

export function allVerbs(contract: Contract): (readonly [VerbAddress, Verb])[] {
  return verbsByComponent(contract).flatMap(([component, verbs]) =>
    [...verbs].map(([verb, declared]) => [{ component, verb }, declared] as const),
  );
}

/** A component's verbs may lead to several Services. Its replicas are those behind the agent's, if it has one. */
export function leadingVerb(verbs: Verbs): ServiceVerb | undefined {
  return [verbs.get('sync'), verbs.get('log'), ...verbs.values()].find(
    (verb) => verb !== undefined && 'port' in verb,
  );
}

/** Whether the verb needs its own right even for a read. That is known before the contract is. */
export function alwaysNeedsRight(name: string): boolean {
  return name === 'exec';
}

/** Whether even a read of the verb is only for those who may write. It lists hashes, which give a short secret away. */
export function readsForWriters(verb: Verb | undefined): boolean {
  return verb?.type === 'http' && verb.upstreamPath === '/sync' && verb.methods.includes('POST');
}

/** The verb whose Service this one leads to. */
export function serviceVerbBehind(verb: Verb): ServiceVerb | undefined {
  if (verb.type === 'status') return undefined;
  return verb.type === 'exec' ? verb.sync : verb;
}

export function isOfPods(verb: Verb | undefined): boolean {
  return verb?.type !== 'status' && verb?.isOfPods === true;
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

/** Whether the verb takes a call of this form. */
export function checkCall(
  contract: Contract,
  { component, verb: name }: VerbAddress,
  verb: Verb,
  { method, upgrade }: { readonly method: string; readonly upgrade: string | undefined },
): void {
  if (verb.type === 'exec' && upgrade !== undefined) checkInteractive(contract, verb, component);
  else checkMethod(verb, name, method, upgrade);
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
  { code = 400, what = 'stdin, a terminal and kubectl cp' }: { code?: RefusalCode; what?: string } = {},
): void {
  if (exec.isInteractive) return;
  const setting = template
    ? 'its annotation sluice.dev/interactive'
    : 'its key "interactive" (sluice.dev/interactive in a Template)';
  throw new Refusal(
    code,
    'method',
    `${what} need interactive exec, but ${owner} does not list "${component}" in ${setting}`,
  );
}

function names(map: ReadonlyMap<string, unknown>): string {
  return [...map.keys()].sort().join(', ') || 'none';
}

function missing(message: string): Refusal {
  return new Refusal(404, 'contract', message);
}
