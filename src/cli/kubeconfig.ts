import { readFileSync } from 'node:fs';
import { connectionFor } from '../client/connection.js';
import { RestClient } from '../client/rest-client.js';
import { basePath } from '../contract/api-access.js';
import { isRecord, type Manifest } from '../contract/dot-path.js';
import { messageOf } from '../contract/refusal.js';
import { readCluster } from '../kube/cluster.js';
import { IMPERSONATION_FIELDS } from '../kube/impersonation.js';
import { Kubeconfig, kubeconfigPaths } from '../kube/kubeconfig.js';
import type { Section } from '../kube/section.js';
import { kubeconfigText, type NewContext, saveContext } from '../kube/write-kubeconfig.js';
import { ALL_KINDS, viewPath } from '../protocol/pod-view.js';
import { type ClientFlags, clientOptions } from './connect.js';
import { INSTANCES, podGroups, resourceNamed } from './kinds.js';
import { printWarning } from './terminal.js';

const PATH_FIELDS = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'];
/** These may be written `yes`, which must not become text. */
const FLAG_FIELDS = ['insecure-skip-tls-verify', 'disable-compression'];
const ASK_TIMEOUT_MS = 5000;

interface Flags extends ClientFlags {
  readonly save?: boolean;
  readonly name: string;
}

type CurrentContext = Omit<NewContext, 'name'> & { readonly url: URL };

/** A kubeconfig for the Pod view, with the caller's present server and credentials. */
export async function kubeconfig(typed: string | undefined, flags: Flags): Promise<void> {
  const { name, workspace } = flags;
  if (!name) throw new Error('--name must not be empty');
  const { url, cluster, user, namespace } = await (flags.server ? fromFlags(flags) : fromKubeconfig(flags));
  if (url.protocol === 'http:')
    printWarning('the server is plain HTTP, over which kubectl sends no token; use an https:// address');
  const resource = typed ? resourceNamed(typed) : await defaultView(flags);
  const server =
    url.origin +
    basePath(url, workspace ? encodeURIComponent(workspace) : undefined) +
    viewPath(encodeURIComponent(resource));
  const context = { name, cluster: { ...cluster, server }, user, namespace: flags.namespace ?? namespace };
  if (!flags.save) {
    process.stdout.write(kubeconfigText(context));
    return;
  }
  const file = saveContext(kubeconfigPaths(flags.kubeconfig), context);
  console.log(`Saved the context "${name}" in ${file}. Try: kubectl --context ${name} get pods`);
}

async function defaultView(flags: Flags): Promise<string> {
  // The kubeconfig's warnings have been printed already.
  const gateway = new RestClient({ ...clientOptions(flags), onWarning: () => {} });
  try {
    return (await podGroups(gateway, { timeoutMs: ASK_TIMEOUT_MS })).length > 0 ? ALL_KINDS : INSTANCES;
  } catch (error) {
    printWarning(
      `the gateway could not be asked for its kinds; if one has pods, run \`sluice kubeconfig ${ALL_KINDS}\`: ${messageOf(error)}`,
    );
    return INSTANCES;
  }
}

async function fromFlags(flags: Flags): Promise<CurrentContext> {
  const { url } = await connectionFor(flags).access();
  const ca = flags.certificateAuthority && readFileSync(flags.certificateAuthority, 'base64');
  return {
    url,
    cluster: ca ? { 'certificate-authority-data': ca } : {},
    user: { token: flags.token?.trim() },
  };
}

async function fromKubeconfig(flags: Flags): Promise<CurrentContext> {
  const context = await Kubeconfig.forClient(flags, printWarning).context();
  const { url } = await readCluster(context.cluster);
  const current = { url, cluster: portable(context.cluster), namespace: context.namespace };
  const user = portable(context.user);
  if (flags.token) {
    const impersonation = Object.entries(user).filter(([key]) => IMPERSONATION_FIELDS.includes(key));
    return { ...current, user: { ...Object.fromEntries(impersonation), token: flags.token.trim() } };
  }
  // By name, so that the saved context follows the credential when that is renewed.
  return { ...current, user: (flags.save && context.userName) || user };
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
