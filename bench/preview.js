// What a preview's session costs, beside a token, on the same gateway and verb.

import { LINKS, previewSettings, signIn } from '../test/support/gateway/previews.js';
import { send } from '../test/support/net/http.js';
import { callOf } from './payloads.js';
import { startProxy } from './proxies.js';
import { rateColumns, table } from './report.js';
import { hammerInTurns } from './rounds.js';

/** What a page's own `fetch` says of itself. Both kinds of request carry it, so only the way in differs. */
const FETCH = { 'Sec-Fetch-Site': 'same-origin', 'Sec-Fetch-Mode': 'cors', 'Sec-Fetch-Dest': 'empty' };

async function sessionHeaders(sluice) {
  const request = { method: 'POST', token: callOf(0).token, body: { spec: { name: 'app-0' } } };
  const { origin, cookie } = await signIn(sluice, (await send(sluice.url, LINKS, request)).json.status);
  return { Host: new URL(origin).host, Cookie: cookie };
}

export async function preview(backend) {
  const sluice = await startProxy('Sluice', backend, { previews: previewSettings() });
  const ways = [
    {
      ...sluice,
      name: 'Preview',
      call: { path: '/small', headers: { ...FETCH, ...(await sessionHeaders(sluice)) } },
    },
    { ...sluice, name: 'Token', call: { ...callOf(0, 'api/small'), headers: FETCH } },
  ];
  const { rows, note } = await hammerInTurns(ways, ({ call }) => [call]);
  await sluice.stop();
  return table('Small GETs in a preview', rows, rateColumns(rows, 'Requests/s', 'request'), note);
}
