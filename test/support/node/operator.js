// What an operator does on the real node: install the chart, and follow the guides.
import { copyFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { CHART, runHelm } from '../cluster/chart.js';
import { examplePath } from '../cluster/examples.js';
import { NAMESPACE } from '../cluster/workloads.js';
import { CLI, findProgram, ROOT, scratch } from '../processes.js';
import { IMAGE, REGISTRY } from './cluster.js';

/** The options of `runGuide`, for a shell that has what the guides assume. */
export function guideShell(cluster) {
  const cwd = scratch();
  symlinkSync(join(ROOT, 'config'), join(cwd, 'config'));
  symlinkSync(CLI, join(cwd, 'sluice'));
  copyFileSync(join(cluster.folder, 'ca.crt'), join(cwd, 'ca.crt'));
  for (const [user, token] of Object.entries(cluster.tokens))
    copyFileSync(cluster.kubeconfig({ token }), join(cwd, `${user}.kubeconfig`));
  const PATH = [cwd, dirname(findProgram('kubectl')), dirname(findProgram('helm')), process.env.PATH].join(
    ':',
  );
  const env = { HOME: cwd, PATH, KUBECONFIG: join(cwd, 'admin.kubeconfig'), REGISTRY, IMAGE };
  return { cwd, env, commandTimeoutMs: 360_000 };
}

/** As the quickstart does, but with one replica, which starts sooner. */
export async function installSmall(cluster) {
  const { code, stderr } = await runHelm(
    cluster,
    ...['install', 'sluice', CHART, '-n', 'sluice', '--create-namespace', '--wait', '--timeout', '10m'],
    ...['-f', examplePath('workloads', 'values.yaml')],
    ...['--set', `image.repository=${REGISTRY}/sluice-gateway,rbac.namespaces={${NAMESPACE}}`],
    ...['--set', 'replicas=1'],
  );
  if (code !== 0) throw new Error(stderr);
  await cluster.kubectl(['wait', '--for=condition=Available', 'apiservice/v1alpha1.subresources.sluice.dev']);
}
