import { sluiceTokenOf } from '../client/access.js';
import { connectionTo } from '../client/connection.js';
import { DirectRoute, tryAddress } from '../client/direct-route.js';
import { isUnauthenticated } from '../client/errors.js';
import { jsonIn, textAt } from '../contract/dot-path.js';
import { EXEC_V1 } from '../kube/exec.js';
import { Kubeconfig } from '../kube/kubeconfig.js';
import { originalIn } from '../kube/original-context.js';
import { printWarning } from './terminal.js';

/** The credential plugin: trades the original context's credential for a Sluice token, and prints that for kubectl. */
export async function credential(): Promise<void> {
  const original = originalIn(process.env);
  if (!original)
    throw new Error('kubectl runs this command, from a kubeconfig that `sluice kubeconfig` prints');
  // The original context may have a plugin too, which must not lead back here.
  delete process.env.SLUICE_PLUGIN_KUBECONFIG;
  const kubeconfig = Kubeconfig.forPlugin(original, printWarning);
  const route = new DirectRoute(
    connectionTo(() => kubeconfig),
    { route: 'direct' },
  );

  const first = await route.access();
  const wanted = textAt(jsonIn(process.env.KUBERNETES_EXEC_INFO ?? ''), 'spec.cluster.server');
  const server = wanted === undefined ? first.url.origin : URL.parse(wanted)?.origin;
  // kubectl does not say when a token was refused, so it would be handed the same one again.
  if (await tryAddress(first, undefined).catch(isUnauthenticated)) await route.renew(first);

  const { access, choice } = await route.resolve();
  const token = sluiceTokenOf(access);
  if (!token || access.url.origin !== server)
    throw new Error(
      `Sluice tokens are for ${access.url.origin}, and not for this context's server; run \`sluice kubeconfig\` again`,
    );
  const expirationTimestamp = choice && new Date(choice.until).toISOString();
  console.log(
    JSON.stringify({ apiVersion: EXEC_V1, kind: 'ExecCredential', status: { token, expirationTimestamp } }),
  );
}
