import { join } from 'node:path';
import { parse, parseAllDocuments } from 'yaml';
import { findProgram, ROOT, run, scratch, write } from '../processes.js';

export const CHART = join(ROOT, 'config/chart');
export const CHART_NAMESPACE = 'sluice';
const INSTANCES_API = 'infrastructure.faros.sh/v1alpha1';

/** Runs Helm as the cluster's admin. */
export function runHelm(cluster, ...args) {
  const env = { HOME: scratch(), KUBECONFIG: cluster.kubeconfig({ token: cluster.tokens.admin }) };
  return run(findProgram('helm'), args, { env });
}

/** Unless `values` say where the gateway is bound, that is everywhere. As text, they are taken as they are. */
export async function renderChart(release, values = {}, ...flags) {
  const { namespaces, allNamespaces } = values.rbac ?? {};
  if (typeof values !== 'string' && !namespaces?.length && allNamespaces === undefined)
    flags.push('--set', 'rbac.allNamespaces=true');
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

/** Each rule that is bound to the gateway, as `where verbs resources`. */
export async function boundRights(values, ...flags) {
  const objects = await renderChart('sluice', values, ...flags);
  const bindings = objects.filter(({ subjects }) => subjects?.[0].kind === 'ServiceAccount');
  return bindings.flatMap(({ roleRef, metadata: { namespace } }) => {
    const role = objects.find(
      ({ kind, metadata }) =>
        kind === roleRef.kind &&
        metadata.name === roleRef.name &&
        (metadata.namespace ?? namespace) === namespace,
    );
    return role.rules.map(({ verbs, resources }) => `${namespace ?? '*'} ${verbs} ${resources}`);
  });
}

/**
 * Applies the chart's ServiceAccount, RBAC and policies, and gives the settings that its Pod would run with. Only what
 * a kubelet would supply differs: the ports, where the files are, and how the account's token arrives.
 */
export async function installChart(cluster, release, values) {
  const hasInstances = (await cluster.call('GET', `/apis/${INSTANCES_API}`)).status === 200;
  const objects = await renderChart(
    release,
    values,
    ...(hasInstances ? ['--api-versions', INSTANCES_API] : []),
  );
  const find = (kind) => objects.find((object) => object.kind === kind);
  const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: CHART_NAMESPACE } };
  await cluster.apply([
    namespace,
    ...objects.filter(({ kind }) => /Role|ServiceAccount|AdmissionPolicy/.test(kind)),
  ]);

  const account = `/api/v1/namespaces/${CHART_NAMESPACE}/serviceaccounts/${find('Deployment').spec.template.spec.serviceAccountName}`;
  const { token } = (await cluster.mustCall('POST', `${account}/token`, { spec: {} })).status;
  cluster.tokens[release] = token;

  const files = mountedFiles(objects);
  const settings = parse(find('ConfigMap').data['gateway.yaml'], (_key, value) => files.get(value) ?? value);
  settings.kubernetes.kubeconfig = cluster.kubeconfig({ token });
  settings.admin = { port: 0 };
  settings.listen = { port: 0, tls: settings.listen.tls };
  return { settings, objects, find, token };
}

/** Writes out the chart's Secrets and ConfigMaps. Gives each file's path by the one that it has in the Pod. */
function mountedFiles(objects) {
  const { volumes, containers } = objects.find(({ kind }) => kind === 'Deployment').spec.template.spec;
  const files = containers[0].volumeMounts.flatMap(({ name, mountPath }) => {
    const { secret, configMap } = volumes.find((volume) => volume.name === name);
    const id = secret ? `Secret/${secret.secretName}` : `ConfigMap/${configMap?.name}`;
    const { data = {} } = objects.find(({ kind, metadata }) => `${kind}/${metadata.name}` === id) ?? {};
    const folder = scratch();
    return Object.entries(data).map(([key, value]) => [
      `${mountPath}/${key}`,
      write(folder, key, secret ? atob(value) : value),
    ]);
  });
  return new Map(files);
}
