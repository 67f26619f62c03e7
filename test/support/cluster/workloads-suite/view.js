import { describe, expect, test } from 'vitest';
import { HIDDEN, podsOf, WORKLOADS } from '../workloads.js';

/** `getWorld()` gives `{ cluster, kubectl }`, with `addWorkloads` done and `tenantsOf` the view. */
export function viewSuite(getWorld) {
  const kubectl = (...args) => getWorld().kubectl(...args);
  const namesOf = async (app) => (await podsOf(getWorld().cluster, app)).map(({ metadata }) => metadata.name);
  const lines = async (user, args) => (await kubectl(user, args)).stdout.split('\n').filter(Boolean);

  describe('a tenant with a right to shop alone', () => {
    test.each([[[]], [['-A']], [['-l', 'app']]])(
      "lists shop's Pods and no others, with %j",
      async (flags) => {
        const expected = (await namesOf('shop')).map((name) => `pod/${name}`).sort();
        expect(await lines('bob', ['get', 'pods', '-o', 'name', ...flags])).toEqual(expected);
      },
    );

    test('lists shop and no other object', async () => {
      expect(await lines('bob', ['get', 'deploy,sts,ds,jobs,cj', '-o', 'name'])).toEqual([
        'deployment.apps/shop',
      ]);
    });

    test("sees the events of shop and its Pods, and no others'", async () => {
      const about = await lines('bob', [
        'get',
        'events',
        '--no-headers',
        '-o',
        'custom-columns=:involvedObject.name',
      ]);
      expect([...new Set(about)].sort()).toEqual(['shop', ...(await namesOf('shop'))].sort());
    });

    test.each(['get pod', 'logs', 'exec', 'port-forward'])("cannot %s billing's Pod", async (command) => {
      const [name] = await namesOf('billing');
      const rest = { exec: ['--', 'true'], 'port-forward': [':8080'] }[command] ?? [];
      const { stderr } = await kubectl('bob', [...command.split(' '), name, ...rest]);
      expect(stderr).toContain(`pods "${name}" not found`);
    });

    test.each([
      ['billing by its own name', 'billing'],
      ["a Pod that only carries shop's labels", WORKLOADS.impostor.metadata.name],
    ])("cannot reach %s, even past kubectl's own look", async (_what, name) => {
      const { stderr } = await kubectl('bob', ['get', '--raw', `/api/v1/namespaces/team-a/pods/${name}/log`]);
      expect(stderr).toContain(`pods "${name}" not found`);
    });
  });

  describe('what the view tells', () => {
    test("each Pod's readiness, status and restarts", async () => {
      const table = async () => (await kubectl('alice', ['get', 'pods'])).stdout;
      await expect
        .poll(table, { timeout: 60_000 })
        .toMatch(/^crasher-\S+ +0\/1 +(CrashLoopBackOff|Error) +[1-9]/m);
      expect(await table()).toMatch(
        /^broken-\S+ +0\/1 +\w*Image.*^migrate-\S+ +0\/1 +Completed.*^shop-\S+ +2\/2 +Running +0/ms,
      );
    });

    test('why a Pod with a bad image does not start, in its state and its events', async () => {
      const { stdout } = await kubectl('carol', ['describe', 'pod', 'broken']);
      expect(stdout).toMatch(/State: +Waiting\n +Reason: +\w*Image.*Events:.*Warning.*no-such-image/s);
    });

    test("a crashed container's exit code and last words, to who may read its log", async () => {
      const { stdout } = await kubectl('alice', ['describe', 'pod', 'crasher']);
      expect(stdout).toMatch(/Message: +last words\s+Exit Code: +3/);
    });

    test('only the exit code, to who may not', async () => {
      const { stdout } = await kubectl('carol', ['describe', 'pod', 'crasher']);
      expect([/Exit Code: +3/.test(stdout), stdout.includes('last words')]).toEqual([true, false]);
    });

    test('no command, variable, volume, annotation, account, node or address', async () => {
      const { stdout } = await kubectl('alice', ['get', 'pods,deploy,jobs,cj,events', '-o', 'json']);
      const [{ spec, status }] = await podsOf(getWorld().cluster, 'shop');
      const node = new RegExp(`(?<![-\\w<])${spec.nodeName}(?![-\\w>])`);
      expect(JSON.parse(stdout).items.length).toBeGreaterThan(20);
      for (const secret of [HIDDEN, 'PASSWORD', 'serviceAccount', status.podIP, status.hostIP ?? HIDDEN])
        expect(stdout).not.toContain(secret);
      expect(stdout).not.toMatch(node);
    });

    test.each(['deploy/shop', 'job/migrate', 'cronjob/nightly'])(
      'an object, for describe %s',
      async (target) => {
        const { code, stdout } = await kubectl('carol', ['describe', target]);
        expect([code, stdout]).toEqual([0, expect.stringMatching(/Image: +busybox/)]);
      },
    );

    test("that a Pod is ready, to kubectl wait by its object's name", async () => {
      expect((await kubectl('bob', ['wait', '--for=condition=Ready', 'pod/shop'])).stdout).toContain(
        'condition met',
      );
    });

    test('that a rollout is over', async () => {
      expect((await kubectl('bob', ['rollout', 'status', 'deploy/shop'])).stdout).toContain(
        'successfully rolled out',
      );
    });
  });

  test.each([
    ['bob', 'list pods', 'yes'],
    ['bob', 'get pods --subresource log', 'yes'],
    ['carol', 'get pods --subresource log', 'no'],
    ['bob', 'create pods/shop --subresource exec', 'yes'],
    ['bob', 'create pods/billing --subresource exec', 'no'],
    ['dave', 'create pods --subresource exec', 'no'],
    ['bob', 'get deploy/billing', 'no'],
    ['erin', 'get pods', 'no'],
    ['alice', 'delete pods', 'no'],
    ['alice', 'get secrets', 'no'],
  ])('auth can-i, for %s: %s is %s', async (user, question, answer) => {
    expect(await lines(user, ['auth', 'can-i', ...question.split(' ')])).toEqual([answer]);
  });

  test.each([
    ['delete pod shop', /read-only view/],
    ['debug shop --image busybox --profile general', /read-only view/],
    ['scale deploy/shop --replicas 3', /read-only view/],
    ['top pod', /Metrics API not available/],
  ])('kubectl %s fails with a message', async (command, message) => {
    expect(await kubectl('alice', command.split(' '))).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(message),
    });
  });
}
