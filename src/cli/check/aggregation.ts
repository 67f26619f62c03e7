import type { X509Certificate } from 'node:crypto';
import { ApiregistrationV1Api, CoreV1Api, type V1APIService } from '@kubernetes/client-node';
import { detailOf } from '../../contract/refusal.js';
import { frontProxyRules } from '../../core/auth/front-proxy.js';
import type { ApiServer } from '../../kube/api-server.js';
import { certificatesIn, isTrusted } from './certificate.js';
import { apiOf, unlessNotFound } from './kubernetes-api.js';
import { reportOn, type Status } from './report.js';

const NAME = 'v1alpha1.subresources.sluice.dev';

const START_A_REPLICA =
  "start a replica, and check that it is ready and that the Service's selector matches it";
/** By the reason of the APIService's Available condition. */
const FIXES: ReadonlyMap<unknown, string> = new Map([
  ['ServiceNotFound', 'create the Service that its spec.service names'],
  ['ServicePortError', "set its spec.service.port to the Service's port"],
  ['EndpointsNotFound', START_A_REPLICA],
  ['MissingEndpoints', START_A_REPLICA],
]);
const LET_IT_CONNECT =
  'check that the gateway is running, and that no firewall or NetworkPolicy keeps the API server from its port';

const { ok, warn, fail, skip } = reportOn('aggregation');

/** `chain` is the listener's, and is empty if that cannot be used. */
export async function checkAggregation(control: ApiServer, chain: readonly X509Certificate[]): Promise<void> {
  await checkFrontProxy(control);
  const apiService = await apiOf(ApiregistrationV1Api, control)
    .readAPIService({ name: NAME })
    .catch(unlessNotFound);
  if (typeof apiService === 'string') {
    skip(`the APIService was not checked: ${apiService}`, `let the gateway get the APIService ${NAME}`);
  } else if (!apiService) {
    fail(`the APIService ${NAME} does not exist`, 'create it. With the chart, run "helm upgrade" again');
  } else {
    checkAvailable(apiService);
    checkTrust(apiService, chain);
  }
}

async function checkFrontProxy(control: ApiServer): Promise<Status> {
  const configMap = await apiOf(CoreV1Api, control)
    .readNamespacedConfigMap({ namespace: 'kube-system', name: 'extension-apiserver-authentication' })
    .catch(unlessNotFound);
  if (typeof configMap === 'string') return skip(`the front proxy's CA was not checked: ${configMap}`);
  try {
    frontProxyRules({ ...configMap });
    return ok("the API server publishes its front proxy's CA");
  } catch (error) {
    return fail(
      detailOf(error),
      'start the API server with its --requestheader flags, or turn aggregation off',
    );
  }
}

function checkAvailable({ spec, status }: V1APIService): Status {
  // With no Service, the API server calls it available and answers for it itself.
  if (!spec?.service)
    return fail('the APIService leads to no Service', "set its spec.service to the gateway's");
  const available = status?.conditions?.find(({ type }) => type === 'Available');
  if (available?.status === 'True') return ok('the APIService is available');
  return fail(
    `the APIService is not available: ${available?.message ?? 'the API server has not tried it yet'}`,
    FIXES.get(available?.reason) ?? LET_IT_CONNECT,
  );
}

/** The Available condition says nothing of this: the API server's own probe does not verify the certificate. */
function checkTrust({ spec }: V1APIService, chain: readonly X509Certificate[]): Status {
  const [leaf] = chain;
  const { name, namespace } = spec?.service ?? {};
  if (!leaf || !name)
    return skip(
      'whether the API server trusts the certificate was not checked, because of the failure above',
    );
  if (spec?.insecureSkipTLSVerify)
    return warn(
      'the APIService does not verify the certificate',
      'replace its insecureSkipTLSVerify with a caBundle',
    );
  const host = `${name}.${namespace}.svc`;
  if (leaf.checkHost(host, { subject: 'never', partialWildcards: false }))
    ok(`the certificate is for ${host}`);
  else
    fail(
      `the certificate is not for ${host}, which the API server asks for`,
      'reissue it with that DNS name',
    );
  const anchors = certificatesIn(Buffer.from(spec?.caBundle ?? '', 'base64').toString());
  if (isTrusted(chain, anchors)) return ok("the APIService's caBundle trusts the certificate");
  return fail(
    `the APIService's caBundle holds no valid CA of the certificate, whose issuer is ${leaf.issuer}`,
    "put that CA in its spec.caBundle. With the chart's tls.existingSecret, set tls.caBundle",
  );
}
