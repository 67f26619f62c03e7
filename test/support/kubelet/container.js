import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { containerConfig } from './container-config.js';
import { ContainerLog } from './logs.js';
import { probeReadiness } from './probes.js';
import { newId } from './runtime.js';
import { NODE_IP } from './sandbox.js';

const PROBE_MS = 200;
/** A kubelet's first waits between restarts. The stand-in names these, and waits a tenth as long. */
const BACK_OFF_SECONDS = [10, 20, 40];
const PULL_MS = 1000;
const FALLBACK_LOG_LINES = 80;

const now = () => new Date().toISOString();

/** One container of a RunningPod, through all its runs. */
export class Container {
  /** The runtime's container, while there is one. */
  running;
  /** Each run's log, by its container ID. */
  logs = new Map();
  #stopping = new AbortController();
  #onStarted;

  constructor(spec, owner, { isInit }) {
    const { initContainers, restartPolicy } = owner.pod.spec;
    Object.assign(this, { spec, owner, isInit, isSidecar: isInit && spec.restartPolicy === 'Always' });
    const isRetried = isInit && restartPolicy === 'Always';
    this.restartPolicy = spec.restartPolicy ?? (isRetried ? 'OnFailure' : restartPolicy);
    this.started = new Promise((resolve) => (this.#onStarted = resolve));
    this.status = {
      name: spec.name,
      image: spec.image,
      imageID: '',
      restartCount: 0,
      ready: false,
      started: false,
      state: { waiting: { reason: initContainers ? 'PodInitializing' : 'ContainerCreating' } },
      lastState: {},
    };
  }

  get hasSucceeded() {
    return this.status.state.terminated?.exitCode === 0;
  }

  /** Resolves when it has ended for good, or has been stopped. */
  start() {
    this.ended = this.#keepRunning();
    return this.ended;
  }

  async stop(deadline) {
    if (this.running && !this.#isStopping)
      this.#record('Normal', 'Killing', `Stopping container ${this.spec.name}`);
    this.#stopping.abort();
    this.running?.signal('SIGTERM');
    const timer = setTimeout(() => this.running?.signal('SIGKILL'), Math.max(0, deadline - Date.now()));
    await this.ended;
    clearTimeout(timer);
  }

  get #isStopping() {
    return this.#stopping.signal.aborted;
  }

  async #keepRunning() {
    while (!this.#isStopping) {
      const config = await this.#prepare();
      if (!config) continue;
      const terminated = await this.#runOnce(config);
      const hasFailed = terminated.exitCode !== 0;
      const isRestarted = { Always: true, OnFailure: hasFailed }[this.restartPolicy];
      const ready = this.isInit && !this.isSidecar && !hasFailed;
      this.#update({ state: { terminated }, ready, started: false });
      if (!isRestarted) return;
      await this.#backOff();
    }
  }

  /** The first restart has no back-off. */
  async #backOff() {
    await this.#sleep(PROBE_MS);
    const { name, restartCount } = this.status;
    if (restartCount === 0 || this.#isStopping) return;
    const { fullName } = this.owner;
    const seconds = BACK_OFF_SECONDS[restartCount - 1] ?? BACK_OFF_SECONDS.at(-1);
    this.#record('Warning', 'BackOff', `Back-off restarting failed container ${name} in pod ${fullName}`);
    this.#wait(
      'CrashLoopBackOff',
      `back-off ${seconds}s restarting failed container=${name} pod=${fullName}`,
    );
    await this.#sleep(seconds * 100);
  }

  /** Gives the runtime's config, or waits a while and gives nothing. */
  async #prepare() {
    const { image } = this.spec;
    if (!this.owner.images[image]) return this.#failToPull();
    this.#record('Normal', 'Pulled', `Container image "${image}" already present on machine`);
    try {
      return containerConfig(this.spec, this.owner.images[image], this.owner);
    } catch ({ message }) {
      this.#record('Warning', 'Failed', `Error: ${message}`);
      this.#wait('CreateContainerConfigError', message);
      return this.#sleep(PULL_MS);
    }
  }

  async #failToPull() {
    const { image, imagePullPolicy } = this.spec;
    const fail = (reason, message, ms) => {
      this.#record('Warning', 'Failed', `Error: ${reason}`);
      this.#wait(reason, message);
      return this.#sleep(ms);
    };
    if (imagePullPolicy === 'Never') {
      const message = `Container image "${image}" is not present with pull policy of Never`;
      this.#record('Warning', 'ErrImageNeverPull', message);
      return fail('ErrImageNeverPull', message, 4 * PULL_MS);
    }
    const cause = `failed to pull and unpack image "${image}": failed to resolve reference "${image}": failed to do request: dial tcp ${NODE_IP}:443: connect: connection refused`;
    this.#record('Normal', 'Pulling', `Pulling image "${image}"`);
    this.#record('Warning', 'Failed', `Failed to pull image "${image}": ${cause}`);
    await fail('ErrImagePull', cause, PULL_MS);
    if (this.#isStopping) return;
    this.#record('Normal', 'BackOff', `Back-off pulling image "${image}"`);
    await fail('ImagePullBackOff', `Back-off pulling image "${image}": ErrImagePull: ${cause}`, 30 * PULL_MS);
  }

  /** Gives the state `terminated`. */
  async #runOnce(config) {
    const { name, image, readinessProbe } = this.spec;
    const containerID = `containerd://${newId()}`;
    const imageID = `sha256:${createHash('sha256').update(image).digest('hex')}`;
    const begin = (log, changes) => {
      const identity = { containerID, imageID, restartCount: this.logs.size };
      this.logs.set(containerID, log);
      this.#update({ ...identity, lastState: this.#lastState(), ...changes });
    };
    this.#record('Normal', 'Created', `Created container: ${name}`);
    const startedAt = now();
    let running;
    try {
      running = await this.owner.sandbox.startContainer(config);
    } catch (error) {
      const message = `failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: ${error.message}`;
      this.#record('Warning', 'Failed', `Error: ${message}`);
      const times = { startedAt: new Date(0).toISOString(), finishedAt: now() };
      const terminated = { exitCode: 128, reason: 'StartError', message, containerID, ...times };
      begin(Object.assign(new ContainerLog(), { hasEnded: true }), { state: { terminated } });
      return terminated;
    }

    this.running = running;
    this.owner.containers[name] = running;
    if (this.#isStopping) running.signal('SIGKILL');
    this.#record('Normal', 'Started', `Started container ${name}`);
    const ready = !readinessProbe && (!this.isInit || this.isSidecar);
    begin(running.output, { state: { running: { startedAt } }, started: true, ready });
    this.#onStarted();
    if (readinessProbe) void this.#keepProbing(running);
    const exitCode = await running.exited;
    this.running = undefined;
    const reason = exitCode === 0 ? 'Completed' : 'Error';
    const message = this.#terminationMessage(running, exitCode);
    return { exitCode, reason, message, containerID, startedAt, finishedAt: now() };
  }

  #terminationMessage(running, exitCode) {
    const message = running.terminationMessage();
    if (message || exitCode === 0 || this.spec.terminationMessagePolicy !== 'FallbackToLogsOnError')
      return message.slice(-4096);
    const lines = running.output.entries.slice(-FALLBACK_LOG_LINES).map(({ text }) => text);
    return Buffer.from(lines.join('').slice(-2048), 'latin1').toString();
  }

  async #keepProbing(running) {
    while (this.running === running) {
      const failure = await probeReadiness(this.spec, running, this.owner.sandbox.ip);
      if (this.running !== running) return;
      if (failure) this.#record('Warning', 'Unhealthy', failure);
      this.#update({ ready: !failure });
      await sleep(PROBE_MS);
    }
  }

  #lastState() {
    const { state, lastState } = this.status;
    return state.terminated ? state : lastState;
  }

  #wait(reason, message) {
    this.#update({ state: { waiting: { reason, message } }, lastState: this.#lastState() });
  }

  #update(changes) {
    Object.assign(this.status, changes);
    void this.owner.report();
  }

  #record(type, reason, message) {
    const list = this.isInit ? 'initContainers' : 'containers';
    this.owner.record(type, reason, message, `spec.${list}{${this.spec.name}}`);
  }

  #sleep(ms) {
    return sleep(ms, undefined, { signal: this.#stopping.signal }).catch(() => {});
  }
}
