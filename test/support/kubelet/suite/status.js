import { expect, test } from 'vitest';
import { statusIn } from './namespace.js';
import { MISSING_IMAGE, NAMESPACE } from './workloads.js';

const conditionOf = ({ status }, name) => status.conditions?.find(({ type }) => type === name);
const isReady = (pod) => conditionOf(pod, 'Ready')?.status === 'True';
const isFinal = ({ status }) => ['Succeeded', 'Failed'].includes(status.phase);
const CONTAINER_ID = expect.stringMatching(/^containerd:\/\/[0-9a-f]{64}$/);
const TIME = expect.stringMatching(/^\d{4}-.*Z$/);

export function statusTests({ cluster, container, pod, wait }) {
  const main = () => pod('main', isReady);
  const ending = async (name) => statusIn(await pod('finished', isFinal), name).state.terminated;
  const waiting = (name, reason) => pod(name, (it) => statusIn(it, 'app')?.state.waiting?.reason === reason);
  const initializing = () => pod('initializing', (it) => statusIn(it, 'setup')?.state.running);
  const unready = () => pod('unready', (it) => statusIn(it, 'app')?.started);

  test('a ready Pod is Running, and has addresses', async () => {
    const address = expect.stringMatching(/^[\d.]+$/);
    expect((await main()).status).toMatchObject({
      phase: 'Running',
      podIP: address,
      hostIP: address,
      startTime: TIME,
    });
  });

  test('a ready Pod has five true conditions, with no reason', async () => {
    const { conditions } = (await main()).status;
    expect(conditions.map(({ type, status, reason }) => [type, status, reason]).sort()).toEqual(
      ['ContainersReady', 'Initialized', 'PodReadyToStartContainers', 'PodScheduled', 'Ready'].map((type) => [
        type,
        'True',
        undefined,
      ]),
    );
  });

  test('containers are listed by name, and init containers in order', async () => {
    const { initContainerStatuses, containerStatuses } = (await main()).status;
    expect([...initContainerStatuses, ...containerStatuses].map(({ name }) => name)).toEqual([
      'setup',
      'servers',
      'twice',
      'web',
    ]);
  });

  test.each(['web', 'servers'])('the running container %s is started and ready', async (name) => {
    expect(statusIn(await main(), name)).toMatchObject({
      containerID: CONTAINER_ID,
      state: { running: { startedAt: TIME } },
      restartCount: 0,
      started: true,
      ready: true,
    });
  });

  test('an init container that has succeeded is ready, and not started', async () => {
    expect(statusIn(await main(), 'setup')).toMatchObject({
      state: { terminated: { exitCode: 0, reason: 'Completed' } },
      started: false,
      ready: true,
    });
  });

  test('a restarted container has its last exit', async () => {
    expect(
      await container('main', 'twice', ({ state, restartCount }) => state.running && restartCount > 0),
    ).toMatchObject({
      restartCount: 1,
      lastState: {
        terminated: {
          exitCode: 3,
          reason: 'Error',
          containerID: CONTAINER_ID,
          startedAt: TIME,
          finishedAt: TIME,
        },
      },
    });
  });

  test('a container that keeps failing is in CrashLoopBackOff', async () => {
    const message = expect.stringMatching(
      /^back-off \w+ restarting failed container=app pod=crashing_kubelet-suite\(.{36}\)$/,
    );
    expect(statusIn(await waiting('crashing', 'CrashLoopBackOff'), 'app')).toMatchObject({
      state: { waiting: { message } },
      lastState: { terminated: { exitCode: 1 } },
      started: false,
      ready: false,
    });
  });

  test('a Pod in CrashLoopBackOff is Running', async () => {
    expect((await waiting('crashing', 'CrashLoopBackOff')).status.phase).toBe('Running');
  });

  test("ErrImagePull has the runtime's error, with an address", async () => {
    expect(statusIn(await waiting('no-image', 'ErrImagePull'), 'app').state.waiting.message).toMatch(
      /failed to pull and unpack image "localhost:1\/missing:1": failed to resolve reference .*dial tcp \S+:\d+: /,
    );
  });

  test('ImagePullBackOff names the image and the error', async () => {
    expect(statusIn(await waiting('no-image', 'ImagePullBackOff'), 'app').state.waiting.message).toContain(
      `Back-off pulling image "${MISSING_IMAGE}": ErrImagePull: `,
    );
  });

  test('a Pod that lacks an image is Pending', async () => {
    expect((await waiting('no-image', 'ImagePullBackOff')).status.phase).toBe('Pending');
  });

  test('a container waits as ContainerCreating at first', async () => {
    expect((await container('no-image', 'app', Boolean)).state).toEqual({
      waiting: { reason: 'ContainerCreating' },
    });
  });

  test('a Pod is Pending while an init container runs', async () => {
    expect((await initializing()).status).toMatchObject({
      phase: 'Pending',
      initContainerStatuses: [{ started: true, ready: false }],
      containerStatuses: [{ state: { waiting: { reason: 'PodInitializing' } } }],
    });
  });

  test('Initialized names the init container that runs', async () => {
    expect(conditionOf(await initializing(), 'Initialized')).toMatchObject({
      status: 'False',
      reason: 'ContainersNotInitialized',
      message: 'containers with incomplete status: [setup]',
    });
  });

  test('Ready names a container whose probe has not passed', async () => {
    expect(conditionOf(await unready(), 'Ready')).toMatchObject({
      status: 'False',
      reason: 'ContainersNotReady',
      message: 'containers with unready status: [app]',
    });
  });

  test('a Pod that no node suits is Unschedulable', async () => {
    expect((await pod('unschedulable', ({ status }) => status.conditions)).status.conditions).toMatchObject([
      { type: 'PodScheduled', status: 'False', reason: 'Unschedulable' },
    ]);
  });

  test('an exit has its termination message', async () => {
    expect(await ending('failing')).toMatchObject({ exitCode: 4, reason: 'Error', message: 'farewell' });
  });

  test('FallbackToLogsOnError makes the log the termination message', async () => {
    expect((await ending('fallback')).message).toBe('last words\n');
  });

  test('a missing command is a StartError', async () => {
    expect(await ending('unstartable')).toMatchObject({
      exitCode: 128,
      reason: 'StartError',
      message: expect.stringMatching(
        /^failed to create containerd task: .*exec: "absent": executable file not found in \$PATH/,
      ),
    });
  });

  test.each([
    ['succeeds', 'Succeeded', 'PodCompleted'],
    ['fails', 'Failed', 'PodFailed'],
    ['retries', 'Succeeded', 'PodCompleted'],
  ])('the Pod of a Job that %s ends as %s', async (name, phase, reason) => {
    const ended = await pod(name, isFinal);
    expect([ended.status.phase, conditionOf(ended, 'Ready').reason]).toEqual([phase, reason]);
  });

  test('OnFailure restarts the container in the same Pod', async () => {
    expect(statusIn(await pod('retries', isFinal), 'app').restartCount).toBe(1);
  });

  test('a container that outlasts its grace period is killed', async () => {
    expect(statusIn(await pod('succeeds', isFinal), 'stubborn').state.terminated.exitCode).toBe(137);
  });

  test("a sidecar is stopped when a Job's container ends", async () => {
    expect(statusIn(await pod('succeeds', isFinal), 'helper').state).toHaveProperty('terminated');
  });

  test.each([
    ['succeeds', 'Complete'],
    ['fails', 'Failed'],
  ])('a Job that %s is %s', async (name, type) => {
    const path = `/apis/batch/v1/namespaces/${NAMESPACE}/jobs/${name}`;
    const condition = await wait(async () =>
      (await cluster().mustCall('GET', path)).status.conditions?.find((it) =>
        ['Complete', 'Failed'].includes(it.type),
      ),
    );
    expect(condition).toMatchObject({ type, status: 'True' });
  });

  test('a DaemonSet gets a Pod', async () => {
    expect((await pod('daemon', isReady)).metadata.ownerReferences).toMatchObject([{ kind: 'DaemonSet' }]);
  });

  test('a deleted Pod has its last exit reported', async () => {
    const { metadata } = await pod('daemon', isReady);
    await cluster().remove({ apiVersion: 'v1', kind: 'Pod', metadata });
    expect(statusIn(await pod('daemon', isFinal), 'app').state).toHaveProperty('terminated');
  });
}
