import { resolve } from 'node:path';
import { type Access, sluiceTokenOf } from '../client/access.js';
import { RestClient } from '../client/rest-client.js';
import { isRecord, type Manifest } from '../contract/dot-path.js';
import { messageOf } from '../contract/refusal.js';
import { readCluster } from '../kube/cluster.js';
import { IMPERSONATION_FIELDS } from '../kube/impersonation.js';
import { Kubeconfig, kubeconfigPaths, type SigningContext } from '../kube/kubeconfig.js';
import type { Section } from '../kube/section.js';
import { kubeconfigText, type NewContext, ownName, saveContext } from '../kube/write-kubeconfig.js';
import { ALL_KINDS } from '../protocol/pod-view.js';
import { isSluiceToken } from '../protocol/tokens.js';
import { type ClientFlags, clientOptions } from './connect.js';
import { INSTANCES, podGroups, resourceNamed } from './kinds.js';
import { pluginUser } from './plugin-user.js';
import { printWarning } from './terminal.js';
import { clusterOf, viewUrl } from './view-cluster.js';

const PATH_FIELDS = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'];
/** These may be written `yes`, which must not become text. */
const FLAG_FIELDS = ['insecure-skip-tls-verify', 'disable-compression'];
const ASK_TIMEOUT_MS = 5000;

interface Flags extends ClientFlags {
  readonly save?: boolean;
  readonly name: string;
}

type ViewOf = (url: URL, workspace: string | undefined) => string;

/** A kubeconfig for the Pod view: on the direct route if there is one, and else with the present server and credential. */
export async function kubeconfig(typed: string | undefined, flags: Flags): Promise<void> {
  const { name, token, server } = flags;
  if (!name) throw new Error('--name must not be empty');
  if (token && !server && flags.route === 'direct')
    throw new Error('the credential plugin signs in with a context, so --route direct takes no --token');
  // The kubeconfig is read twice.
  const warned = new Set<string>();
  const onWarning = (message: string): void => {
    if (!warned.has(message)) printWarning(message);
    warned.add(message);
  };
  const route = token ? 'apiserver' : flags.route;
  const gateway = new RestClient({ ...clientOptions(flags), route, onWarning }, { asksAfresh: true });
  const context = server ? undefined : await Kubeconfig.forClient(flags, onWarning).context();
  // This also keeps a Sluice token out of a kubeconfig for an API server.
  if (isSluiceToken((token ?? context?.user.text('token') ?? '').trim())) await gateway.access();
  const direct = context && route !== 'apiserver' ? await directAddress(gateway, flags) : undefined;
  const resource = typed ? resourceNamed(typed) : await defaultView(gateway);
  const viewOf: ViewOf = (url, workspace) => viewUrl(url, workspace, resource);

  let contexts: NewContext[];
  if (!context) contexts = [fromFlags(await gateway.access(), flags, viewOf)];
  else if (direct) contexts = await withPlugin(direct, context, flags, viewOf);
  else contexts = [await fromKubeconfig(context, flags, viewOf)];
  for (const each of contexts) {
    if (!flags.save) process.stdout.write(kubeconfigText(each));
    else {
      const file = saveContext(kubeconfigPaths(flags.kubeconfig), each);
      console.log(
        `Saved the context "${each.name}" in ${file}. Try: kubectl --context ${each.name} get pods`,
      );
    }
  }
}

/** Undefined unless the kubeconfig's credential can be traded for a token that kubectl would send. */
async function directAddress(gateway: RestClient, { route }: Flags): Promise<Access | undefined> {
  try {
    const access = await gateway.access();
    const isTraded = sluiceTokenOf(access) && !sluiceTokenOf(await gateway.originalAccess());
    return isTraded && (route === 'direct' || access.url.protocol === 'https:') ? access : undefined;
  } catch (error) {
    if (route === 'direct') throw error;
    printWarning(`the gateway could not be asked for a direct route: ${messageOf(error)}`);
    return undefined;
  }
}

async function defaultView(gateway: RestClient): Promise<string> {
  try {
    return (await podGroups(gateway, { timeoutMs: ASK_TIMEOUT_MS })).length > 0 ? ALL_KINDS : INSTANCES;
  } catch (error) {
    printWarning(
      `the gateway could not be asked for its kinds; if one has pods, run \`sluice kubeconfig ${ALL_KINDS}\`: ${messageOf(error)}`,
    );
    return INSTANCES;
  }
}

function fromFlags(access: Access, flags: Flags, viewOf: ViewOf): NewContext {
  return {
    name: flags.name,
    cluster: { ...clusterOf(access), server: viewOf(access.url, flags.workspace) },
    user: { token: flags.token?.trim() },
    namespace: flags.namespace ?? access.namespace,
  };
}

async function withPlugin(
  direct: Access,
  context: SigningContext,
  flags: Flags,
  viewOf: ViewOf,
): Promise<NewContext[]> {
  const { name } = flags;
  const workspace = flags.workspace || context.original.workspace;
  // Saving would replace the context that signs in, so that one is kept under another name.
  const isReplaced = flags.save && context.name === name && isInTarget(context, flags);
  const kept = isReplaced ? [await fromKubeconfig(context, flags, viewOf, `${name}-apiserver`)] : [];
  const proxy = direct.proxy && context.cluster.text('proxy-url');
  return [
    ...kept,
    {
      name,
      cluster: {
        ...clusterOf(direct),
        ...(proxy && { 'proxy-url': proxy }),
        server: viewOf(direct.url, workspace),
      },
      user: pluginUser({ ...context.original, context: kept[0]?.name ?? context.name, workspace }),
      namespace: flags.namespace ?? context.namespace,
    },
  ];
}

async function fromKubeconfig(
  context: SigningContext,
  flags: Flags,
  viewOf: ViewOf,
  name = flags.name,
): Promise<NewContext> {
  const { url } = await readCluster(context.cluster);
  const server = viewOf(url, flags.workspace || context.original.workspace);
  const current = {
    name,
    cluster: { ...portable(context.cluster), server },
    namespace: flags.namespace ?? context.namespace,
  };
  const user = portable(context.user);
  if (flags.token) {
    const impersonation = Object.entries(user).filter(([key]) => IMPERSONATION_FIELDS.includes(key));
    return { ...current, user: { ...Object.fromEntries(impersonation), token: flags.token.trim() } };
  }
  // By name, so that the saved context follows the credential when that is renewed.
  const staysInFile = name === flags.name || context.userName !== ownName(flags.name);
  return {
    ...current,
    user: (flags.save && staysInFile && isInTarget(context, flags) && context.userName) || user,
  };
}

/** Whether the context that signs in is in the kubeconfig that `--save` adds to. */
function isInTarget({ user }: SigningContext, flags: Flags): boolean {
  return kubeconfigPaths(flags.kubeconfig).some((file) => resolve(file) === resolve(user.file));
}

/** The section with its paths made absolute, since they are relative to the file that holds them. */
function portable(section: Section): Manifest {
  const copy: Record<string, unknown> = isRecord(section.value) ? { ...section.value } : {};
  for (const key of PATH_FIELDS) if (section.text(key)) copy[key] = section.path(key);
  for (const key of FLAG_FIELDS) if (key in copy) copy[key] = section.flag(key);
  const exec = section.section('exec');
  if (isRecord(exec.value) && exec.text('command')?.includes('/'))
    copy.exec = { ...exec.value, command: exec.path('command') };
  return copy;
}
