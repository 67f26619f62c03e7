// What a node does, as seen through the API server. It runs on the stand-in and on a real kubelet, so they cannot drift.
import { afterAll, beforeAll, describe } from 'vitest';
import { eventTests } from './suite/events.js';
import { execTests } from './suite/exec.js';
import { logTests } from './suite/logs.js';
import { suiteNamespace } from './suite/namespace.js';
import { portForwardTests } from './suite/port-forward.js';
import { serviceTests } from './suite/services.js';
import { statusTests } from './suite/status.js';
import { WORKLOADS } from './suite/workloads.js';

/** The cluster's one node must have an image named `busybox`. `timeout` is for each test. */
export function kubeletSuite(getCluster, { timeout = 600_000 } = {}) {
  const namespace = suiteNamespace(getCluster, timeout);
  describe('a node', { timeout }, () => {
    beforeAll(() => namespace.start(WORKLOADS), timeout);
    afterAll(() => namespace.stop(), timeout);
    describe('logs', () => logTests(namespace));
    describe('exec', () => execTests(namespace));
    describe('port-forward', () => portForwardTests(namespace));
    describe('services', () => serviceTests(namespace));
    describe('status', () => statusTests(namespace));
    describe('events', () => eventTests(namespace));
  });
}
