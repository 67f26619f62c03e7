import { readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect } from 'vitest';
import { ApiServer } from '../../../dist/kube/api-server.js';
import { Kubeconfig } from '../../../dist/kube/kubeconfig.js';
import { findProgram, run, runSluice, scratch } from '../processes.js';

export const REFUSED = 'refused';
const INSTANCES = '/apis/subresources.sluice.dev/v1alpha1/instances';
let made = 0;

/** Whom the API server took the request for `name` to be from. */
function identityFor(cluster, name) {
  const lines = readFileSync(join(cluster.folder, 'audit.log'), 'utf8').split('\n');
  const { user, impersonatedUser } = JSON.parse(lines.findLast((line) => line.includes(`/${name}"`)) ?? '{}');
  if (!user?.username || user.username === 'system:anonymous') return REFUSED;
  return { name: user.username, as: impersonatedUser };
}

/** Has kubectl, the command line and the gateway's own API client each make one request. */
export async function identitiesWith(cluster, files, { args = [], env, cwd = scratch() } = {}) {
  made++;
  const options = {
    cwd,
    env: { PATH: process.env.PATH, HOME: scratch(), KUBECONFIG: files.join(delimiter), ...env },
  };
  const name = (program) => `${program}-${made}`;
  const asGateway = async () => {
    const server = await ApiServer.open(
      Kubeconfig.forGateway(files[0], () => {}),
      1,
      new Map(),
    );
    await server
      .asGateway({ step: 'contract', path: `${INSTANCES}/${name('gateway')}` })
      .finally(() => server.close());
  };
  const suitsGateway = files.length === 1 && args.length === 0 && !env;
  await Promise.all([
    run(findProgram('kubectl'), ['get', '--raw', `${INSTANCES}/${name('kubectl')}`, ...args], options),
    runSluice(['describe', name('client'), ...args], options),
    suitsGateway && asGateway().catch(() => {}),
  ]);
  // An event is written just after its answer, so let one more request pass.
  await cluster.call('GET', '/readyz');
  const sluice = identityFor(cluster, name('client'));
  if (suitsGateway) expect(identityFor(cluster, name('gateway'))).toEqual(sluice);
  return { kubectl: identityFor(cluster, name('kubectl')), sluice };
}
