// Tenants with stock tools and unmodified workloads, on the gateway that the chart installs.
import { dirname } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { addWorkloads, NAMESPACE, podsOf, tenantsOf, USERS, VIEW } from '../support/cluster/workloads.js';
import { verbsSuite } from '../support/cluster/workloads-suite/verbs.js';
import { viewSuite } from '../support/cluster/workloads-suite/view.js';
import { viewerPath } from '../support/node/cache.js';
import { installSmall } from '../support/node/operator.js';
import { openTerminal } from '../support/node/terminal.js';
import { useNodeCluster } from '../support/node/use-cluster.js';
import { findProgram, run, scratch, start, write } from '../support/processes.js';

const getCluster = useNodeCluster(USERS);
let world;
let shopPods;

beforeAll(async () => {
  const cluster = getCluster();
  await addWorkloads(cluster);
  await installSmall(cluster);
  const kubeconfigOf = (user) => cluster.kubeconfig({ token: cluster.tokens[user] }, cluster.url + VIEW);
  world = { cluster, ...tenantsOf(kubeconfigOf) };
  shopPods = (await podsOf(cluster, 'shop')).map(({ metadata }) => metadata.name).sort();
});

verbsSuite(() => world);
viewSuite(() => world);

/** The arguments and variables of a program that bob runs. */
const asBob = () => [['--kubeconfig', world.kubeconfigOf('bob'), '-n', NAMESPACE], { HOME: scratch() }];

test('kubectl opens a shell on a terminal', async () => {
  const [args, env] = asBob();
  const command = [findProgram('kubectl'), ...args, 'exec', '-it', 'deploy/shop', '--', 'sh'];
  const terminal = await openTerminal(command, env);
  await expect.poll(terminal.screen).toMatch(/^\S+ #$/m);
  await terminal.type('stty size', 'Enter');
  await expect.poll(terminal.screen).toMatch(/^50 200$/m);
});

describe('stern', () => {
  const template = ['--template', '{{.PodName}} {{.ContainerName}}: {{.Message}}{{"\\n"}}'];
  const linesIn = (text) => text.split('\n').filter(Boolean).sort();
  const expected = () =>
    shopPods.flatMap((pod) => [
      `${pod} app: shop runs in ${pod}`,
      `${pod} helper: helper is up`,
      `${pod} prepare: prepared`,
    ]);

  test('follows every container of a Deployment', async () => {
    const [args, env] = asBob();
    const stern = start(viewerPath('stern'), [...args, ...template, 'deploy/shop'], { env });
    onTestFinished(() => stern.stop('SIGKILL'));
    await expect.poll(() => linesIn(stern.stdout)).toEqual(expected());
  });

  test("prints only the tenant's own logs when asked for all", async () => {
    const [args, env] = asBob();
    const { stdout } = await run(viewerPath('stern'), [...args, ...template, '--no-follow', '.'], { env });
    expect(linesIn(stdout)).toEqual(expected());
  });
});

describe('k9s', () => {
  async function openK9s() {
    const [args, env] = asBob();
    // It would ask the internet for its latest version.
    write(env.HOME, '.config/k9s/config.yaml', { k9s: { skipLatestRevCheck: true } });
    // Its shell is kubectl's.
    const PATH = `${dirname(findProgram('kubectl'))}:${process.env.PATH}`;
    const terminal = await openTerminal([viewerPath('k9s'), ...args, '--splashless'], { ...env, PATH });
    for (const pod of shopPods) await expect.poll(terminal.screen).toContain(pod);
    // k9s sorts the digits in a name as numbers, so its first row need not be the first of `shopPods`.
    const cells = (await terminal.screen()).match(/^│ ?\S+(?= +● +\d\/\d +\w)/gm);
    return { ...terminal, pods: cells.map((cell) => cell.slice(1).trim()) };
  }

  test("lists the tenant's Pods, and no others", async () => {
    expect((await openK9s()).pods.toSorted()).toEqual(shopPods);
  });

  test("shows a Pod's log", async () => {
    const terminal = await openK9s();
    await terminal.type('l');
    await expect.poll(terminal.screen).toContain(`shop runs in ${terminal.pods[0]}`);
  });

  test('opens a shell', async () => {
    const terminal = await openK9s();
    await terminal.type('s');
    await expect.poll(terminal.screen).toMatch(/^\S+ #$/m);
    await terminal.type('echo "I am in $POD"', 'Enter');
    await expect.poll(terminal.screen).toContain(`I am in ${terminal.pods[0]}`);
  });
});
