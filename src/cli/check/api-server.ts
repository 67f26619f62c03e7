import type { Config } from '../../config/config.js';
import { textAt } from '../../contract/dot-path.js';
import { detailOf, messageOf } from '../../contract/refusal.js';
import { type Answer, ApiServer } from '../../kube/api-server.js';
import { Kubeconfig } from '../../kube/kubeconfig.js';
import { type Finding, findingsAbout } from './finding.js';

type Setting = 'kubeconfig' | 'runtimeKubeconfig';

const { ok, warn, fail } = findingsAbout('api-server');

/** Gives the server, if it answers and accepts the gateway's credential. The caller closes it. */
export async function* checkApiServer(
  config: Config,
  setting: Setting,
): AsyncGenerator<Finding, ApiServer | undefined> {
  const key = `kubernetes.${setting}`;
  const warnings: string[] = [];
  let server: ApiServer;
  try {
    const kubeconfig = Kubeconfig.forGateway(config.kubernetes?.[setting], (text) => warnings.push(text));
    server = await ApiServer.open(kubeconfig, config.limits.lookups, new Map());
  } catch (error) {
    yield fail(messageOf(error), `point ${key} at a working kubeconfig`);
    return undefined;
  }
  for (const warning of warnings) yield warn(warning);
  const finding = await logIn(server, key, setting === 'kubeconfig');
  yield finding;
  if (finding.status === 'ok') return server;
  await server.close();
  return undefined;
}

async function logIn(server: ApiServer, key: string, takesCallersTokens: boolean): Promise<Finding> {
  // Only the origin: the rest of a URL may hold a password.
  const { origin } = (await server.access()).url;
  const apiVersion = 'authentication.k8s.io/v1';
  const body = { apiVersion, kind: 'SelfSubjectReview' };
  const path = `/apis/${apiVersion}/selfsubjectreviews`;
  let answer: Answer;
  try {
    answer = await server.read({ step: 'authenticate', method: 'POST', path, body }, undefined);
  } catch (error) {
    return unreachable(origin, detailOf(error).replace(`POST ${path}: `, ''), key);
  }
  const { status } = answer;
  const user = textAt(answer.body, 'status.userInfo.username');
  const fix = `give ${key} a current token or client certificate for that cluster`;
  if (status === 401) return fail(`${origin} rejects the gateway's credential`, fix);
  if (status === 403 || user === 'system:anonymous')
    return fail(`${origin} does not know who the gateway is: ${textAt(answer.body, 'message') ?? user}`, fix);
  // A server before Kubernetes 1.28 has no such review, but has authenticated the call.
  const isOld = status === 404 && answer.body.kind === 'Status';
  if (user === undefined && !isOld)
    return fail(
      `${origin} answers ${status}`,
      `check that the API server is healthy, and that ${key} names it`,
    );
  try {
    if (takesCallersTokens) await server.accessForCallers();
  } catch (error) {
    return fail(`${origin}: ${detailOf(error)}`, `give ${key} the API server's https address`);
  }
  return ok(`${origin} accepts the gateway${user ? ` as ${user}` : ''}`);
}

function unreachable(origin: string, cause: string, key: string): Finding {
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
