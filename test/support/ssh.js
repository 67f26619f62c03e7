import { join } from 'node:path';
import { beforeAll, beforeEach, onTestFinished } from 'vitest';
import { clear, FILES_RULES } from './agent/files.js';
import { filesTemplate } from './agent/sync.js';
import { skipUnlessInstalled } from './docs/guide.js';
import { GROUP, RULES } from './gateway/manifests.js';
import { useFilesWorld } from './gateway/use-world.js';
import { openSsh } from './openssh.js';

const mayCreate = (verb) => [
  ...RULES.reader,
  { apiGroups: [GROUP], resources: [`instances/${verb}`], verbs: ['create'] },
];

/** `commander` may only exec, and `forwarder` only forward ports. */
export const SSH_RULES = {
  ...FILES_RULES,
  commander: mayCreate('exec'),
  forwarder: mayCreate('portforward'),
};

/** Its component has interactive exec and files. */
export function sshTemplate() {
  const manifest = filesTemplate('with-ssh');
  manifest.metadata.annotations['sluice.dev/interactive'] = 'main';
  return manifest;
}

/** OpenSSH's programs, where one that is started ends with the test. */
export async function sshForTests(...args) {
  const programs = await openSsh(...args);
  function start(...call) {
    const running = programs.start(...call);
    running.child.stdin.on('error', () => {});
    onTestFinished(() => running.stop('SIGTERM'));
    return running;
  }
  return { ...programs, start };
}

/** A gateway, and an instance with the agent at `host`, whose working directory is empty at the start of each test. */
export function useSsh(settings) {
  const world = useFilesWorld(settings, SSH_RULES);
  const setup = { world, remote: (path = '') => join(setup.app.workload.workdir, path) };
  setup.addApp = async () => {
    const app = await world.addAgent(['sleep', '600'], { template: 'with-ssh' });
    return Object.assign(app, { host: `${app.name}.sluice` });
  };
  beforeAll(async () => {
    await world.apply([sshTemplate()]);
    const envOf = (user = 'owner') => world.env({ SLUICE_TOKEN: world.tokens[user] }).env;
    const [app, programs] = await Promise.all([setup.addApp(), sshForTests(envOf)]);
    Object.assign(setup, programs, { app, host: app.host });
  });
  beforeEach(() => {
    skipUnlessInstalled('ssh');
    clear(setup.remote());
  });
  return setup;
}
