import { AuthenticationV1Api } from '@kubernetes/client-node';
import type { Config } from '../../config/config.js';
import { textAt } from '../../contract/dot-path.js';
import { detailOf, messageOf } from '../../contract/refusal.js';
import { ApiServer } from '../../kube/api-server.js';
import { Kubeconfig } from '../../kube/kubeconfig.js';
import { apiOf, StatusError } from './kubernetes-api.js';
import { reportOn, type Status } from './report.js';

type Setting = 'kubeconfig' | 'runtimeKubeconfig';

const { ok, warn, fail } = reportOn('api-server');

/** Gives the server, if it answers and accepts the gateway's credential. The caller closes it. */
export async function checkApiServer(config: Config, setting: Setting): Promise<ApiServer | undefined> {
  const key = `kubernetes.${setting}`;
  const warnings: string[] = [];
  let server: ApiServer;
  try {
    const kubeconfig = Kubeconfig.forGateway(config.kubernetes?.[setting], (text) => warnings.push(text));
    server = await ApiServer.open(kubeconfig, config.limits.lookups, new Map());
  } catch (error) {
    fail(messageOf(error), `point ${key} at a working kubeconfig`);
    return undefined;
  }
  for (const warning of warnings) warn(warning);
  if ((await logIn(server, key, setting === 'kubeconfig')) === 'ok') return server;
  await server.close();
  return undefined;
}

async function logIn(server: ApiServer, key: string, takesCallersTokens: boolean): Promise<Status> {
  // Only the origin: the rest of a URL may hold a password.
  const { origin } = (await server.access()).url;
  try {
    const review = await apiOf(AuthenticationV1Api, server).createSelfSubjectReviewWithHttpInfo({ body: {} });
    const user = review.data.status?.userInfo?.username;
    if (user === undefined) return refused(origin, review.httpStatusCode, undefined, key);
    if (user === 'system:anonymous') return refused(origin, 403, user, key);
    const problem = takesCallersTokens && (await server.accessForCallers().catch(detailOf));
    if (typeof problem === 'string')
      return fail(`${origin}: ${problem}`, `give ${key} the API server's https address`);
    return ok(`${origin} accepts the gateway as ${user}`);
  } catch (error) {
    if (error instanceof StatusError)
      return refused(origin, error.answer.status, textAt(error.answer.body, 'message'), key);
    return unreachable(origin, detailOf(error).replace(/^POST \S+: /, ''), key);
  }
}

function refused(origin: string, status: number, message: string | undefined, key: string): Status {
  const fix = `give ${key} a current token or client certificate for that cluster`;
  if (status === 401) return fail(`${origin} rejects the gateway's credential`, fix);
  if (status === 403) return fail(`${origin} does not know who the gateway is: ${message}`, fix);
  return fail(
    `${origin} answers ${status}`,
    `check that the API server is healthy, and that ${key} names it`,
  );
}

function unreachable(origin: string, cause: string, key: string): Status {
  if (/altnames|does not match certificate/.test(cause)) {
    const fix = `in ${key}, use one of the certificate's names as the server or as tls-server-name`;
    return fail(`${origin} has a certificate for another name: ${cause}`, fix);
  }
  if (/certificate has expired/.test(cause))
    return fail(`${origin} is not trusted: ${cause}`, "renew the API server's certificate, or its CA");
  if (/certificate/.test(cause))
    return fail(
      `${origin} is not trusted: ${cause}`,
      `put that cluster's CA in the certificate-authority of ${key}`,
    );
  return fail(
    `${origin} cannot be reached: ${cause}`,
    `check the server's address in ${key}, that it is running, and that no firewall or NetworkPolicy is in the way`,
  );
}
