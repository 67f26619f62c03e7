import type { Access } from '../client/access.js';
import { isGateway } from '../client/gateway-check.js';
import { RestClient } from '../client/rest-client.js';
import { directAccess, workspaceIn } from '../client/token-request.js';
import { createToken, revokeToken } from '../client/tokens.js';
import { basePath } from '../contract/api-access.js';
import type { TokenStatus } from '../protocol/tokens.js';
import { type ClientFlags, callObject, clientOptions } from './connect.js';
import { INSTANCES } from './kinds.js';
import { printNotice } from './terminal.js';

interface TokenFlags extends ClientFlags {
  readonly verbs?: string[];
  /** In seconds. */
  readonly duration?: number;
  readonly output?: 'json' | 'env' | 'kubeconfig';
  readonly revoke?: string;
}

export async function token(target: string | undefined, given: TokenFlags): Promise<void> {
  const flags = { ...given, route: 'apiserver' } as const;
  if ((target === undefined) === (flags.revoke === undefined))
    throw new Error('give either the NAME of an object, or --revoke ID');
  if (target === undefined) {
    await revokeToken(new RestClient(clientOptions(flags)), flags.revoke ?? '');
    console.log(`Revoked the token ${flags.revoke}`);
    return;
  }
  const options = { verbs: flags.verbs, expirationSeconds: flags.duration };
  const { gateway, ref, status, namespace } = await callObject(target, flags, async ({ rest }, ref) => ({
    gateway: rest,
    ref,
    ...(await createToken(rest, ref, options)),
  }));
  if (flags.output === 'json') return console.log(JSON.stringify(status, null, 2));

  if (flags.output) {
    const access = await addressOf(status, await gateway.originalAccess());
    const workspace = gateway.workspace ?? workspaceIn(access.url);
    if (flags.output === 'env') console.log(exportsOf(access, status, workspace, namespace));
    else {
      const { kubeconfigText } = await import('../kube/write-kubeconfig.js');
      const { clusterOf, viewUrl } = await import('./view-cluster.js');
      const server = viewUrl(access.url, workspace, ref.resource ?? INSTANCES);
      const cluster = { ...clusterOf(access), server };
      const user = { token: status.token };
      process.stdout.write(kubeconfigText({ name: `sluice-${ref.name}`, cluster, user, namespace }));
    }
  } else console.log(status.token);
  printNotice(
    `It ends at ${status.expirationTimestamp}. To end it sooner: sluice token --revoke ${status.id}`,
  );
}

/** Without a `publicUrl`, the address that the maker used will do, if it is the gateway's own. */
async function addressOf(status: TokenStatus, original: Access): Promise<Access> {
  if (status.server) return directAccess(status, original);
  if (await isGateway(original)) return original;
  throw new Error(
    "a Sluice token works only at the gateway's own address, and the gateway has no publicUrl to tell it; ask its operator to set one",
  );
}

/** An empty one is printed too, to replace what the shell has from before. */
function exportsOf(
  { url, tls }: Access,
  { token }: TokenStatus,
  workspace: string | undefined,
  namespace: string | undefined,
): string {
  const variables = {
    SLUICE_SERVER: url.origin + basePath(url).replace(/\/clusters\/[^/]+$/, ''),
    SLUICE_TOKEN: token,
    SLUICE_WORKSPACE: workspace,
    SLUICE_NAMESPACE: namespace,
    SLUICE_TLS_SERVER_NAME: tls.servername,
    SLUICE_CA_DATA: tls.ca && Buffer.from(String(tls.ca)).toString('base64'),
  };
  return Object.entries(variables)
    .map(([name, value = '']) => `export ${name}=${shellWord(value)}`)
    .join('\n');
}

function shellWord(text: string): string {
  return /^[\w.:/+=-]*$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
