// The suite's workloads. Tests share them, since a real node is slow to start one.
export const NAMESPACE = 'kubelet-suite';
/** Its registry is a closed port of the node itself. */
export const MISSING_IMAGE = 'localhost:1/missing:1';
export const PORTS = { http: 8080, echo: 7000, greeting: 7001, closed: 9 };
export const NODE_PORT = 30_070;

/** PID 1 gets only the signals that it has a handler for. */
const STAY = 'trap "exit 0" TERM; sleep 100000 & wait';
const waitFor = (file) => `until test -e /shared/${file}; do sleep 0.2; done`;

const container = (name, script, more) => ({
  name,
  image: 'busybox',
  imagePullPolicy: 'IfNotPresent',
  command: ['sh', '-c', script],
  volumeMounts: [{ name: 'shared', mountPath: '/shared' }],
  ...more,
});
const sidecar = (name, script) => container(name, script, { restartPolicy: 'Always' });

const podSpec = (spec) => ({
  automountServiceAccountToken: false,
  volumes: [{ name: 'shared', emptyDir: {} }],
  ...spec,
});
const object = (apiVersion, kind, name, spec) => ({
  apiVersion,
  kind,
  metadata: { name, namespace: NAMESPACE, labels: { name } },
  spec,
});
const pod = (name, spec) => object('v1', 'Pod', name, podSpec(spec));
const template = (app, spec) => ({ metadata: { labels: { app } }, spec: podSpec(spec) });
const job = (name, backoffLimit, spec) =>
  object('batch/v1', 'Job', name, { backoffLimit, template: template(name, spec) });

const SERVERS = [
  'echo hello >/shared/index.html',
  `httpd -p 127.0.0.1:${PORTS.http} -h /shared`,
  `(nc -ll -p ${PORTS.echo} -e cat &)`,
  `(nc -ll -p ${PORTS.greeting} -e echo welcome &)`,
  'echo serving',
];

export const WORKLOADS = [
  pod('main', {
    initContainers: [container('setup', 'echo set up'), sidecar('servers', [...SERVERS, STAY].join('; '))],
    containers: [
      container('web', `echo one; echo two; ${waitFor('go')}; sleep 1.1; echo three; ${STAY}`, {
        env: [{ name: 'COLOR', value: 'green' }],
        workingDir: '/shared',
        securityContext: { runAsUser: 1000, runAsGroup: 2000 },
      }),
      container(
        'twice',
        `if test -e /shared/ran; then echo second; ${STAY}; else touch /shared/ran; echo first; exit 3; fi`,
      ),
    ],
  }),
  object('v1', 'Service', 'greeting', {
    type: 'NodePort',
    selector: { name: 'main' },
    ports: [{ port: 1, targetPort: PORTS.greeting, nodePort: NODE_PORT }],
  }),
  pod('finished', {
    restartPolicy: 'Never',
    containers: [
      container('odd', String.raw`printf 'dos\r\n\377\n%020000d\nunfinished' 0`),
      container('failing', 'echo complaint >&2; printf farewell >/dev/termination-log; exit 4'),
      container('fallback', 'echo last words; exit 1', { terminationMessagePolicy: 'FallbackToLogsOnError' }),
      container('unstartable', '', { command: ['absent'] }),
    ],
  }),
  pod('followed', {
    restartPolicy: 'Never',
    containers: [container('app', `echo before; ${waitFor('go')}; echo after`)],
  }),
  pod('crashing', { containers: [container('app', 'echo crash; exit 1')] }),
  pod('no-image', { containers: [container('app', '', { image: MISSING_IMAGE })] }),
  pod('initializing', { initContainers: [container('setup', STAY)], containers: [container('app', STAY)] }),
  pod('unschedulable', { nodeSelector: { disk: 'none' }, containers: [container('app', STAY)] }),
  pod('unready', {
    containers: [
      container('app', STAY, {
        readinessProbe: { exec: { command: ['sh', '-c', 'printf "not yet"; exit 1'] }, timeoutSeconds: 60 },
      }),
    ],
  }),
  job('succeeds', 0, {
    restartPolicy: 'Never',
    initContainers: [
      sidecar('helper', STAY),
      sidecar('stubborn', 'echo up; touch /shared/up; exec sleep 100000'),
    ],
    containers: [container('app', waitFor('up'))],
    terminationGracePeriodSeconds: 3,
  }),
  job('fails', 0, { restartPolicy: 'Never', containers: [container('app', 'exit 1')] }),
  job('retries', 3, {
    restartPolicy: 'OnFailure',
    containers: [container('app', 'test -e /shared/ran || { touch /shared/ran; exit 1; }')],
  }),
  object('apps/v1', 'DaemonSet', 'daemon', {
    selector: { matchLabels: { app: 'daemon' } },
    template: template('daemon', { containers: [container('app', STAY)] }),
  }),
];
