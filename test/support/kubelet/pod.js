import { setTimeout as sleep } from 'node:timers/promises';
import { openRaw, send } from '../net/http.js';
import { NODE_IP, startSandbox } from './sandbox.js';
import { fieldOf, makeVolumes } from './volumes.js';

const PROBE_MS = 200;
const RESTART_MS = 1000;
const PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** One Pod, from its volumes to its end. */
export class RunningPod {
  /** By name: `{ pid, log(), signal(name), exited }`, of its latest run. */
  containers = {};
  /** Why it is not running yet. */
  problem = '';
  #statuses = {};
  #isEnding = false;
  #reported;

  constructor(pod, { cluster, images, env }) {
    Object.assign(this, { pod, cluster, images, env });
    this.path = `/api/v1/namespaces/${pod.metadata.namespace}/pods/${pod.metadata.name}`;
    this.ended = this.#run().catch((error) => (this.problem = error.stack));
  }

  async stop(graceSeconds) {
    this.#isEnding = true;
    const signalAll = (name) => {
      for (const container of Object.values(this.containers)) container.signal(name);
    };
    signalAll('SIGTERM');
    const timer = setTimeout(signalAll, graceSeconds * 1000, 'SIGKILL');
    await this.ended;
    clearTimeout(timer);
  }

  async #run() {
    const { initContainers = [], containers } = this.pod.spec;
    this.sandbox = await startSandbox();
    try {
      await this.#retry(async () => (this.volumes = await makeVolumes(this.cluster, this.pod)));
      for (const spec of initContainers) {
        await this.#retry(async () => {
          const code = await (await this.#start(spec)).exited;
          if (code !== 0) throw new Error(`${spec.name} exited with ${code}`);
        });
      }
      await Promise.all(containers.map((spec) => this.#keepRunning(spec)));
    } finally {
      await this.sandbox.stop();
    }
  }

  async #retry(step) {
    while (!this.#isEnding) {
      try {
        await step();
        this.problem = '';
        return;
      } catch (error) {
        this.problem = error.message;
        await sleep(PROBE_MS);
      }
    }
  }

  async #keepRunning(spec) {
    const { name, image } = spec;
    for (let restartCount = 0; !this.#isEnding; restartCount++) {
      const container = await this.#start(spec);
      const running = { startedAt: new Date().toISOString() };
      const report = (ready, state) =>
        this.#report({ name, image, imageID: image, restartCount, ready, state });
      let exitCode;
      do {
        await report(await this.#isReady(spec), { running });
        exitCode = await Promise.race([container.exited, sleep(PROBE_MS)]);
      } while (exitCode === undefined);
      await report(false, { terminated: { exitCode } });
      if (this.pod.spec.restartPolicy === 'Never') return;
      if (!this.#isEnding) await sleep(RESTART_MS);
    }
  }

  async #start(spec) {
    const image = this.images[spec.image];
    if (!image) throw new Error(`the test gave no image named ${spec.image}`);
    const security = { ...this.pod.spec.securityContext, ...spec.securityContext };
    const uid = security.runAsUser ?? image.uid ?? 0;
    if (security.runAsNonRoot && uid === 0)
      throw new Error(`${spec.name} has runAsNonRoot, but would be root`);

    const env = { PATH, HOSTNAME: this.pod.metadata.name, ...image.env, ...this.env };
    for (const { name, value = '', valueFrom } of spec.env ?? [])
      env[name] = valueFrom ? fieldOf(this.pod, valueFrom.fieldRef) : value;
    const isDeclared = (name) => spec.env?.some((variable) => variable.name === name);
    const expand = (word) =>
      word.replace(/\$\$|\$\(([^)]*)\)/g, (all, name) => {
        if (name === undefined) return '$';
        return isDeclared(name) ? env[name] : all;
      });
    const container = await this.sandbox.startContainer({
      argv: [
        ...(spec.command?.map(expand) ?? image.entrypoint ?? []),
        ...(spec.args?.map(expand) ?? (spec.command ? [] : (image.cmd ?? []))),
      ],
      env,
      workdir: spec.workingDir ?? image.workdir ?? '/',
      uid,
      gid: security.runAsGroup ?? image.gid ?? 0,
      readOnlyRoot: security.readOnlyRootFilesystem,
      mounts: [
        ...Object.entries(image.folders).map(([target, source]) => ({ source, target, readOnly: true })),
        ...(spec.volumeMounts ?? []).map(({ name, mountPath, readOnly }) => ({
          source: this.volumes[name],
          target: mountPath,
          readOnly,
        })),
      ],
    });
    this.containers[spec.name] = container;
    if (this.#isEnding) container.signal('SIGKILL');
    return container;
  }

  async #isReady({ name, readinessProbe, ports = [] }) {
    if (!readinessProbe) return true;
    const { exec, httpGet, tcpSocket, timeoutSeconds } = readinessProbe;
    if (exec) return (await this.containers[name].run(exec.command)).code === 0;
    const { port: named } = httpGet ?? tcpSocket;
    const port = ports.find(({ name }) => name === named)?.containerPort ?? named;
    const { ip } = this.sandbox;
    const signal = AbortSignal.timeout(timeoutSeconds * 1000);
    const probe = httpGet
      ? send(`http://${ip}:${port}`, httpGet.path, { signal }).then(({ status }) => status < 400)
      : openRaw(port, { host: ip, signal }).then((socket) => Boolean(socket.destroy()));
    return probe.catch(() => false);
  }

  #phase() {
    const codes = this.pod.spec.containers.map(
      ({ name }) => this.#statuses[name]?.state.terminated?.exitCode,
    );
    if (this.pod.spec.restartPolicy !== 'Never' || codes.includes(undefined)) return 'Running';
    return codes.every((code) => code === 0) ? 'Succeeded' : 'Failed';
  }

  async #report(containerStatus) {
    this.#statuses[containerStatus.name] = containerStatus;
    const text = JSON.stringify(this.#statuses);
    if (text === this.#reported) return;
    const isReady = this.pod.spec.containers.every(({ name }) => this.#statuses[name]?.ready);
    const { ip } = this.sandbox;
    const status = {
      phase: this.#phase(),
      hostIP: NODE_IP,
      podIP: ip,
      podIPs: [{ ip }],
      containerStatuses: Object.values(this.#statuses),
      conditions: ['ContainersReady', 'Ready'].map((type) => ({
        type,
        status: isReady ? 'True' : 'False',
        lastTransitionTime: new Date().toISOString(),
      })),
    };
    const patch = { metadata: { uid: this.pod.metadata.uid }, status };
    // A failed report is made again after the next probe.
    await this.cluster.mustCall('PATCH', `${this.path}/status`, patch, 'application/merge-patch+json').then(
      () => (this.#reported = text),
      () => {},
    );
  }
}
