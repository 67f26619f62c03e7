// The command that `sluice inject` prints, on a copy of the image's /sluice, with tini as PID 1.
import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { workloadIn } from '../../dist/cli/inject/input.js';
import { planInjection } from '../../dist/cli/inject/plan.js';
import { sluiceImage } from '../support/kubelet/images.js';
import { open } from '../support/net/http.js';
import { findProgram, freePort, scratch, start, until, write } from '../support/processes.js';

const MIB = 1024 * 1024;
const hasPrograms = ['tini-static', 'busybox', 'nginx', 'unshare'].every(findProgram);

let copy;

async function startContainer(command, env = {}, folder = scratch()) {
  const template = { spec: { terminationGracePeriodSeconds: 600, containers: [{ name: 'app', command }] } };
  const input = workloadIn([{ kind: 'Deployment', metadata: { name: 'shop' }, spec: { template } }], 'input');
  const [patch] = planInjection(input, [], { image: 'sluice' }).objects;
  const local = { '::': '127.0.0.1', 7070: '0', 7071: '0' };
  const argv = patch.spec.template.spec.containers[0].command.map((word) =>
    word.endsWith('/token')
      ? write(folder, 'token', 'token')
      : (local[word] ?? word.replace(/^\/sluice/, copy)),
  );
  const asUser = process.getuid() === 0 ? [] : ['--map-current-user'];
  const flags = [...asUser, '--pid', '--fork', '--kill-child', '--mount-proc', findProgram('env'), '-i'];
  const variables = Object.entries({ PATH: process.env.PATH, ...env }).map((pair) => pair.join('='));
  const container = start(findProgram('unshare'), [...flags, ...variables, ...argv], { cwd: folder });
  onTestFinished(() => container.stop('SIGKILL'));
  await container.waitFor(/"listening"/);
  const tini = Number(readFileSync(`/proc/${container.pid}/task/${container.pid}/children`, 'utf8'));
  return Object.assign(container, { signal: (name) => process.kill(tini, name) });
}

describe.runIf(hasPrograms || process.env.CI)('an injected container', () => {
  beforeAll(() => {
    copy = sluiceImage().folders['/sluice'];
  });

  test('lets nginx finish a download after QUIT, and then exits with 0', async () => {
    const [folder, port] = [scratch(), await freePort()];
    chmodSync(folder, 0o755);
    // More than the sockets hold, so that nginx cannot finish until it is read.
    write(folder, 'large', Buffer.alloc(48 * MIB));
    const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
      (it) => `${it}_temp_path ${it};`,
    );
    write(
      folder,
      'nginx.conf',
      `daemon off; pid pid; error_log /dev/stderr notice; events {}
       http { access_log off; ${temporary.join(' ')} server { listen 127.0.0.1:${port}; root .; } }`,
    );
    const nginx = [findProgram('nginx'), '-e', 'stderr', '-p', folder, '-c', 'nginx.conf'];
    const container = await startContainer(nginx, {}, folder);
    const download = await until(() => open(`http://127.0.0.1:${port}`, '/large').catch(() => false));

    container.signal('SIGQUIT');
    await container.waitFor(/gracefully shutting down/);
    let length = 0;
    for await (const chunk of download) length += chunk.length;
    expect([length, await container.exited]).toEqual([48 * MIB, 0]);
  });

  test('passes USR1 to the app, and opens no debugger', async () => {
    const script = 'trap "echo got USR1; exit 5" USR1; echo ready; while :; do sleep 0.05; done';
    const container = await startContainer(['sh', '-c', script]);
    await container.waitFor(/^ready/m);
    container.signal('SIGUSR1');
    expect([await container.exited, container.stderr]).toEqual([
      5,
      '[sluice] the command exited with code 5\n',
    ]);
  });

  test("gives the app exactly the container's variables, which do not act on the agent", async () => {
    const env = { PATH: '/none', NODE_OPTIONS: '--require /no/such/file', 'odd.name': 'a=b' };
    const container = await startContainer([join(copy, 'bin/env')], env);
    await container.waitFor(/^odd/m);
    const printed = container.stdout.split('\n').slice(1, 4);
    expect(printed).toEqual(Object.entries(env).map((pair) => pair.join('=')));
  });

  test('lets an app open /dev/stdout where the image has no mkfifo', async () => {
    const container = await startContainer(['/bin/sh', '-c', 'echo hello >/dev/stdout'], { PATH: '/none' });
    await container.waitFor(/exited/);
    await expect.poll(() => container.stdout).toContain('\nhello\n');
  });
});
