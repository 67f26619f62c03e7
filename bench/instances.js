import { residentBytes } from '../test/support/processes.js';
import { hammerName, hammers } from './load.js';
import { startBackend } from './machine.js';
import { callOf, MIB } from './payloads.js';
import { startProxy } from './proxies.js';
import { rateColumns, table, whole } from './report.js';
import { hammerInTurns, options } from './rounds.js';

/** A decision that is in use is made again this often, so a turn pays for each one once. */
const REFRESH_SECONDS = 4;
/** Decisions expire while the others have their turns. Active instances' never do, so a turn starts once they are back. */
const LEAD_IN_SECONDS = 2;

export async function instances(counts) {
  // It lets a gateway keep its connections through the others' turns.
  const backend = await startBackend(undefined, { keepAliveSeconds: 60 });
  const gateways = [];
  for (const count of counts) {
    const calls = Array.from({ length: count }, (_, index) => callOf(index, 'api/small'));
    const gateway = await startProxy('Sluice', backend, { instances: count });
    const prepare = () => hammers[hammerName](gateway.url, calls, LEAD_IN_SECONDS);
    gateways.push(Object.assign(gateway, { name: whole(count), calls, prepare }));
  }
  const seconds = REFRESH_SECONDS * options.seconds;
  const { rows, note } = await hammerInTurns(gateways, ({ calls }) => calls, { seconds });
  const columns = {
    ...rateColumns(rows, 'Requests/s', 'request'),
    MiB: (row) => whole(residentBytes(gateways[rows.indexOf(row)].pid) / MIB),
  };
  const text = table('Active instances, each with its own caller', rows, columns, note);
  await Promise.all(gateways.map((gateway) => gateway.stop()));
  await backend.stop();
  return { rows, text };
}
