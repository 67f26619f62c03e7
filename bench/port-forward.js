// A download through each command that forwards a port, to one gateway over TLS.
import { once } from 'node:events';
import { connect } from 'node:net';
import { SERVICE_PORTS } from '../test/support/gateway/manifests.js';
import { findProgram, scratch, start, startSluice, write } from '../test/support/processes.js';
import { repeat } from './load.js';
import { BULK_BYTES, callOf, FILL, MIB } from './payloads.js';
import { serverCertificate, startProxy } from './proxies.js';
import { rateColumns, table } from './report.js';
import { takeTurns } from './rounds.js';

const TITLE = 'Download through a forwarded port';
const buffer = Buffer.alloc(MIB);

function download({ name, port, command }, seconds) {
  return repeat([1, 2], seconds, async () => {
    let received = 0;
    let isRight = true;
    const callback = (length) => {
      received += length;
      isRight &&= buffer[length - 1] === FILL;
    };
    await once(connect({ host: '127.0.0.1', port, onread: { buffer, callback } }), 'close');
    if (!isRight || received !== BULK_BYTES)
      throw new Error(`${name} gave ${received} bytes, or changed one: ${command.stderr}`);
    return received / MIB;
  });
}

export async function portForwards(backend) {
  const kubectl = findProgram('kubectl');
  if (!kubectl) return `### ${TITLE}\n\nNot measured: kubectl is not installed.\n`;
  const tls = serverCertificate();
  const gateway = await startProxy('Sluice', backend, { tls });
  const { token } = callOf(0, '');
  const home = scratch();
  const ca = write(home, 'ca.crt', tls.ca);
  const view = `${gateway.url}/apis/subresources.sluice.dev/v1alpha1/podviews/instances/proxy`;
  const flags = ['--server', view, '--token', token, '--certificate-authority', ca];
  const commands = {
    'kubectl port-forward': start(kubectl, [...flags, 'port-forward', 'app-0', `:${SERVICE_PORTS.tcp}`], {
      env: { HOME: home },
    }),
    'sluice port-forward': startSluice(['port-forward', 'app-0', '0', '--certificate-authority', ca], {
      env: { HOME: home, SLUICE_SERVER: gateway.url, SLUICE_TOKEN: token },
    }),
  };
  const ways = [];
  for (const [name, command] of Object.entries(commands))
    ways.push({ name, command, pid: gateway.pid, port: (await command.waitFor(/127\.0\.0\.1:(\d+)/))[1] });
  const rows = await takeTurns(ways, download);
  await Promise.all([gateway, ...Object.values(commands)].map((program) => program.stop('SIGKILL')));
  const note = 'Over TLS. Each command shares the load’s core, and the CPU is the gateway’s.';
  return table(TITLE, rows, rateColumns(rows, 'MiB/s', 'MiB'), note);
}
