// One large file with `scp`, beside `sluice cp`.
import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { openSsh } from '../test/support/openssh.js';
import { CLI, findProgram, scratch, write } from '../test/support/processes.js';
import { byCp, checkAndRemove, randomFile, startWorld } from './files.js';
import { fine, table, whole } from './report.js';
import { options } from './rounds.js';
import { median } from './statistics.js';

const TITLE = 'A file of 1 GiB with `scp`';
const MIBS = 1024;

/** ssh does not wait for its ProxyCommand, so each has its own times. */
const timed = (name, line) => `trap '' HUP; LC_ALL=C TIMEFORMAT='${name} %R %U %S'; time ${line}`;

async function byScp({ app }, { config, sh }, original, isUpload) {
  const [local, remote] = [join(scratch(), 'copy'), join(app.workload.workdir, 'large')];
  if (!isUpload) execFileSync('ln', [original, remote]);
  const there = `${app.name}.sluice:large`;
  const proxy = write(
    scratch(),
    'proxy',
    timed('proxy', `${process.execPath} ${CLI} ssh --stdio ${app.name}`),
  );
  const paths = isUpload ? `${original} ${there}` : `${there} ${local}`;
  const scp = write(
    scratch(),
    'scp',
    timed('scp', `scp -F ${config} -o 'ProxyCommand bash ${proxy}' ${paths}`),
  );
  const { code, stderr } = await sh(`bash ${scp}`);
  if (code !== 0) throw new Error(stderr);
  const [[seconds, ...own], [, ...ofProxy]] = ['scp', 'proxy'].map((name) =>
    new RegExp(`^${name} (.*)`, 'm').exec(stderr)[1].split(' ').map(Number),
  );
  checkAndRemove(original, isUpload ? remote : local);
  rmSync(remote, { force: true });
  return { scp: seconds, openSshCpu: own[0] + own[1], proxyCpu: ofProxy[0] + ofProxy[1] };
}

export async function ssh() {
  if (!findProgram('scp')) return `### ${TITLE}\n\nNot measured: OpenSSH is not installed.\n`;
  const [setUp, original] = [await startWorld(), randomFile(MIBS)];
  const programs = await openSsh(() => setUp.world.env().env);
  const rows = ['To the workload', 'From the workload'].map((name) => ({ name, rounds: [] }));
  for (let round = 0; round < options.rounds; round++)
    for (const [index, { rounds }] of rows.entries()) {
      const { seconds: cp } = await byCp(setUp, original, index === 0);
      rounds.push({ cp, ...(await byScp(setUp, programs, original, index === 0)) });
    }
  await setUp.world.stop();
  rmSync(original);
  const middle = ({ rounds }, key) => median(rounds.map((round) => round[key]));
  const rate = (key) => (row) => whole(MIBS / middle(row, key));
  const columns = {
    '`scp` MiB/s': rate('scp'),
    '`sluice cp` MiB/s': rate('cp'),
    '`scp` ÷ `sluice cp`': ({ rounds }) => fine(median(rounds.map(({ cp, scp }) => cp / scp))),
    'CPU s of `scp` and `ssh`': (row) => fine(middle(row, 'openSshCpu')),
    'CPU s of `sluice ssh`': (row) => fine(middle(row, 'proxyCpu')),
  };
  const note =
    'From disk to disk. The gateway and the workload share one core, and `scp`, `ssh` and `sluice ssh` share the other.';
  return table(TITLE, rows, columns, note);
}
