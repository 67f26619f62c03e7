import { chmodSync, cpSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { readGuide, runGuide, runMarkdown, startDemo, stepsIn, withPorts } from '../support/docs/guide.js';
import { CLI, findProgram, freePort, ROOT, scratch, write } from '../support/processes.js';

const NEED_A_CLUSTER = ['give-access.md', 'replace-faros.md', 'set-up-previews.md'];
// The quickstart's test runs these.
const WITH_THE_QUICKSTART = [
  'install.md',
  'add-the-agent.md',
  'use-kubectl.md',
  'suspend-idle-workloads.md',
  'use-the-direct-route.md',
  'uninstall.md',
];
const ON_A_HOST = 'run-on-a-host.md';
const SSH = 'use-ssh.md';
const INCIDENT = 'handle-an-incident.md';
// A new guide is run beside the demo unless it is named above.
const BESIDE_THE_DEMO = readdirSync(join(ROOT, 'docs/guides')).filter(
  (name) => ![...NEED_A_CLUSTER, ...WITH_THE_QUICKSTART, ON_A_HOST, INCIDENT, SSH].includes(name),
);

let demo;
beforeAll(async () => {
  demo = await startDemo();
});
afterAll(() => demo?.stop());

test.each(BESIDE_THE_DEMO)('the commands of %s print what it shows', async (name) => {
  await runGuide(name, { env: demo.env, ports: { 3000: await freePort(), 9090: demo.adminPort } });
});

test(`the commands of ${SSH} print what it shows`, async () => {
  const home = scratch();
  // OpenSSH takes the home directory from /etc/passwd, and not from HOME.
  for (const name of ['ssh', 'scp'])
    chmodSync(
      write(home, `bin/${name}`, `#!/bin/sh\nexec ${findProgram(name)} -F ~/.ssh/config "$@"\n`),
      0o755,
    );
  symlinkSync(CLI, join(home, 'bin/sluice'));
  const env = { ...demo.env, HOME: home, PATH: `${home}/bin:${process.env.PATH}` };
  await runGuide(SSH, { cwd: home, env, ports: { 3000: await freePort() } });
});

test('the commands of the README print what it shows', async () => {
  await runMarkdown(readFileSync(join(ROOT, 'README.md'), 'utf8'), { env: demo.env });
});

/** A copy of the example for a Linux host, on free ports. */
async function copyHostExample(moreSettings = '') {
  const ports = {};
  for (const port of [7070, 7071, 8080, 9090, 15432]) ports[port] = await freePort();
  const cwd = scratch();
  cpSync(join(ROOT, 'config/examples/linux-host'), cwd, { recursive: true });
  const edit = (name, change) => write(cwd, name, change(readFileSync(join(cwd, name), 'utf8')));
  edit('manifests/shop.yaml', (text) => withPorts(text, ports));
  edit('gateway.yaml', (text) => `${text}listen: { port: ${ports[8080]} }\n${moreSettings}`);
  return { cwd, ports };
}

test(`the commands of ${ON_A_HOST} print what it shows`, async () => {
  await runGuide(ON_A_HOST, await copyHostExample('admin: { port: 0 }\n'));
});

test(`the commands of ${INCIDENT} print what it shows`, async () => {
  const [makeTheTokens] = readGuide(ON_A_HOST).split('## Start the agent');
  await runMarkdown(makeTheTokens + readGuide(INCIDENT), await copyHostExample());
});

test.each(NEED_A_CLUSTER)('%s shows no output that goes unchecked', (name) => {
  expect(stepsIn(readGuide(name))).toEqual([]);
});
