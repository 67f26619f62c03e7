// What a Sluice token costs, beside the Kubernetes token of its maker, on the same gateway and verb.
import { randomBytes } from 'node:crypto';
import { RULES } from '../test/support/gateway/manifests.js';
import { TOKEN_REQUESTS, tokenSettings } from '../test/support/gateway/tokens.js';
import { send } from '../test/support/net/http.js';
import { scratch, write } from '../test/support/processes.js';
import { callOf } from './payloads.js';
import { startProxy } from './proxies.js';
import { rateColumns, table, whole } from './report.js';
import { hammerInTurns } from './rounds.js';

/** The bytes of the header, claims and RSA signature in a Pod's ServiceAccount token. */
const JWT_PARTS = [67, 560, 256];

export async function tokens(backend) {
  const own = JWT_PARTS.map((bytes) => randomBytes(bytes).toString('base64url')).join('.');
  const user = {
    name: 'system:serviceaccount:team-a:ci-job',
    tokenFile: write(scratch(), 'token', own),
    rules: RULES.owner,
  };
  const sluice = await startProxy('Sluice', backend, { tokens: tokenSettings(), moreUsers: [user] });
  const request = { method: 'POST', token: own, body: { spec: { expirationSeconds: 3600 } } };
  const sealed = (await send(sluice.url, TOKEN_REQUESTS, request)).json.status.token;
  const ways = [
    { ...sluice, name: 'Sluice token', token: sealed },
    { ...sluice, name: 'Kubernetes token', token: own },
  ];
  const { rows, note } = await hammerInTurns(ways, ({ token }) => [{ ...callOf(0, 'api/small'), token }]);
  await sluice.stop();
  const lengths = `The Kubernetes token has ${whole(own.length)} characters, and the Sluice token ${whole(sealed.length)}.`;
  return table(
    'Small GETs with each kind of token',
    rows,
    rateColumns(rows, 'Requests/s', 'request'),
    `${note} ${lengths}`,
  );
}
