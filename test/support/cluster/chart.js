import { join } from 'node:path';
import { parse, parseAllDocuments } from 'yaml';
import { findProgram, ROOT, run, scratch, write } from '../processes.js';

export const CHART = join(ROOT, 'config/chart');
export const CHART_NAMESPACE = 'sluice';

/** Runs Helm as the cluster's admin. */
export function runHelm(cluster, ...args) {
  const env = { HOME: scratch(), KUBECONFIG: cluster.kubeconfig({ token: cluster.tokens.admin }) };
  return run(findProgram('helm'), args, { env });
}

export async function renderChart(release, values = {}, ...flags) {
  const args = ['template', release, CHART, '--namespace', CHART_NAMESPACE, '--kube-version', '1.34.0'];
  const { code, stdout, stderr } = await run(findProgram('helm'), [
    ...args,
    ...flags,
    '-f',
    write(scratch(), 'values.json', values),
  ]);
  if (code !== 0) throw new Error(stderr);
  return parseAllDocuments(stdout)
    .map((document) => document.toJS())
    .filter(Boolean);
}

/**
 * Applies the chart's ServiceAccount, RBAC and policies, and gives the settings that its Pod would run with. Only what
 * a kubelet would supply differs: the ports, where the files are, and how the account's token arrives.
 */
export async function installChart(cluster, release, values) {
  const objects = await renderChart(release, values);
  const find = (kind) => objects.find((object) => object.kind === kind);
  const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: CHART_NAMESPACE } };
  await cluster.apply([
    namespace,
    ...objects.filter(({ kind }) => /Role|ServiceAccount|AdmissionPolicy/.test(kind)),
  ]);

  const account = `/api/v1/namespaces/${CHART_NAMESPACE}/serviceaccounts/${find('Deployment').spec.template.spec.serviceAccountName}`;
  const { token } = (await cluster.mustCall('POST', `${account}/token`, { spec: {} })).status;
  cluster.tokens[release] = token;

  const settings = parse(find('ConfigMap').data['gateway.yaml']);
  settings.kubernetes.kubeconfig = cluster.kubeconfig({ token });
  settings.admin = { port: 0 };
  const folder = scratch();
  const mount = (key) => write(folder, key, atob(find('Secret').data[key]));
  const tls = settings.listen.tls && { certFile: mount('tls.crt'), keyFile: mount('tls.key') };
  settings.listen = { port: 0, tls };
  return { settings, objects, find, token };
}
