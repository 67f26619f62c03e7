import { setTimeout as sleep } from 'node:timers/promises';
import { Container } from './container.js';
import { eventRecorder } from './events.js';
import { startSandbox } from './sandbox.js';
import { statusOf } from './status.js';
import { makeVolumes } from './volumes.js';

const MOUNT_RETRY_MS = 200;

/** One Pod, from its volumes to its end. */
export class RunningPod {
  /** By name: `{ pid, log(), signal(name), exited }`, of its latest run. */
  containers = {};
  /** The last thing that went wrong outside its containers. */
  problem = '';
  hasEnded = false;
  #isEnding = false;
  #status;
  #reported;
  #reports = Promise.resolve();

  constructor(pod, { cluster, images, env }) {
    const { namespace, name, uid } = pod.metadata;
    Object.assign(this, { pod, cluster, images, env });
    this.path = `/api/v1/namespaces/${namespace}/pods/${name}`;
    this.fullName = `${name}_${namespace}(${uid})`;
    this.record = eventRecorder(cluster, pod);
    this.inits = (pod.spec.initContainers ?? []).map((spec) => new Container(spec, this, { isInit: true }));
    this.apps = pod.spec.containers.map((spec) => new Container(spec, this, { isInit: false }));
    this.ended = this.#run().catch((error) => (this.problem = error.stack));
  }

  container(name) {
    return [...this.inits, ...this.apps].find(({ spec }) => spec.name === name);
  }

  async stop(graceSeconds) {
    this.#isEnding = true;
    await this.#stopContainers(graceSeconds);
    await this.ended;
  }

  /** Sends the status if it has changed, or if the last report failed. */
  report() {
    this.#reports = this.#reports.then(async () => {
      this.#status = statusOf(this, this.#status);
      const patch = JSON.stringify({ metadata: { uid: this.pod.metadata.uid }, status: this.#status });
      if (patch === this.#reported) return;
      await this.cluster
        .mustCall('PATCH', `${this.path}/status`, patch, 'application/strategic-merge-patch+json')
        .then(
          () => (this.#reported = patch),
          (error) => (this.problem = error.message),
        );
    });
    return this.#reports;
  }

  async #run() {
    await this.#mountVolumes();
    if (!this.#isEnding) {
      this.sandbox = await startSandbox(this.pod.metadata.name);
      try {
        if (await this.#initialize()) await Promise.all(this.apps.map((app) => app.start()));
        if (!this.#isEnding) await this.#stopContainers(this.pod.spec.terminationGracePeriodSeconds);
        await Promise.all(this.inits.map(({ ended }) => ended));
      } finally {
        await this.sandbox.stop();
      }
    }
    this.hasEnded = true;
    await this.report();
  }

  async #mountVolumes() {
    while (!this.#isEnding && !this.volumes) {
      try {
        this.volumes = await makeVolumes(this.cluster, this.pod);
        this.problem = '';
      } catch ({ message }) {
        if (message !== this.problem) this.record('Warning', 'FailedMount', message);
        this.problem = message;
        await sleep(MOUNT_RETRY_MS);
      }
    }
  }

  async #initialize() {
    for (const init of this.inits) {
      if (this.#isEnding) return false;
      await (init.isSidecar ? Promise.race([init.start(), init.started]) : init.start());
      if (!init.isSidecar && !init.hasSucceeded) return false;
    }
    return true;
  }

  /** Sidecars stop after the others, the last one first. */
  async #stopContainers(graceSeconds) {
    const deadline = Date.now() + graceSeconds * 1000;
    const others = [...this.inits, ...this.apps].filter(({ isSidecar }) => !isSidecar);
    await Promise.all(others.map((container) => container.stop(deadline)));
    for (const sidecar of this.inits.filter(({ isSidecar }) => isSidecar).reverse())
      await sidecar.stop(deadline);
  }
}
