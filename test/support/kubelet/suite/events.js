import { expect, test } from 'vitest';
import { MISSING_IMAGE, NAMESPACE } from './workloads.js';

export function eventTests({ event, pod }) {
  const nodeName = async () => (await pod('main', ({ spec }) => spec.nodeName)).spec.nodeName;
  const first = (name, reason) => event(name, (it) => it.reason === reason);

  test('Scheduled names the node, and has only an eventTime', async () => {
    expect(await first('main', 'Scheduled')).toMatchObject({
      message: `Successfully assigned ${NAMESPACE}/main to ${await nodeName()}`,
      reportingComponent: 'default-scheduler',
      eventTime: expect.any(String),
      lastTimestamp: null,
    });
  });

  test("the kubelet's name the node as their source", async () => {
    const host = await nodeName();
    expect(await first('main', 'Started')).toMatchObject({
      source: { component: 'kubelet', host },
      reportingComponent: 'kubelet',
      reportingInstance: host,
    });
  });

  test("the kubelet's name the Pod and the container", async () => {
    expect((await first('main', 'Started')).involvedObject).toMatchObject({
      kind: 'Pod',
      uid: (await pod('main', Boolean)).metadata.uid,
      fieldPath: 'spec.initContainers{setup}',
    });
  });

  test.each([
    ['unschedulable', 'Warning', 'FailedScheduling', /^0\/1 nodes are available: /],
    ['unready', 'Normal', 'Pulled', /^Container image "busybox" already present on machine$/],
    ['unready', 'Normal', 'Created', /^Created container: app$/],
    ['unready', 'Normal', 'Started', /^Started container app$/],
    ['unready', 'Warning', 'Unhealthy', /^Readiness probe failed: not yet$/],
    ['no-image', 'Normal', 'Pulling', `Pulling image "${MISSING_IMAGE}"`],
    ['no-image', 'Warning', 'Failed', `Failed to pull image "${MISSING_IMAGE}": `],
    ['no-image', 'Normal', 'BackOff', `Back-off pulling image "${MISSING_IMAGE}"`],
    [
      'crashing',
      'Warning',
      'BackOff',
      /^Back-off restarting failed container app in pod crashing_kubelet-suite\(.{36}\)$/,
    ],
    ['finished', 'Warning', 'Failed', /^Error: failed to create containerd task: .*"absent"/],
  ])('the Pod %s gets the %s Event %s', async (name, type, reason, message) => {
    expect(await first(name, reason)).toMatchObject({ type, message: expect.stringMatching(message) });
  });

  test('a repeat raises the count of the first Event', async () => {
    const repeat = await event('crashing', ({ reason, count }) => reason === 'Started' && count > 1);
    expect(repeat.metadata.name).toBe((await first('crashing', 'Started')).metadata.name);
  });
}
