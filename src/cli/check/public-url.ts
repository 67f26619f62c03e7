import { SluiceError } from '../../client/errors.js';
import { send } from '../../client/send.js';
import { directAccess } from '../../client/token-request.js';
import type { Config } from '../../config/config.js';
import { API_PATH } from '../../contract/address.js';
import { messageOf } from '../../contract/refusal.js';
import { expiredToken, publicAddressOf } from '../../features/tokens/index.js';
import { reportOn, type Status } from './report.js';

const ANSWER_MS = 5000;
const LEAD_IT_HERE = "have it lead to this gateway's own port, or correct publicUrl";

const { ok, warn, fail, skip } = reportOn('public-url');

/** Calls the address as a caller would, but with an expired token. */
export async function checkPublicUrl(loaded: Config): Promise<Status | undefined> {
  // The loader has checked every feature's settings.
  const config = loaded as Parameters<typeof publicAddressOf>[0];
  const { keyFiles } = config.tokens ?? {};
  if (!config.publicUrl || !keyFiles) return undefined;
  const [address, token] = await Promise.all([publicAddressOf(config), expiredToken(keyFiles)]).catch(
    () => [],
  );
  if (!address || !token) return skip('not tried, because of the failure above');
  const { server } = address;
  const access = directAccess(
    { ...address, token, id: '', expirationTimestamp: '' },
    { url: new URL(server), route: 'direct', headers: {}, tls: {} },
  );
  const signal = AbortSignal.timeout(ANSWER_MS);
  try {
    const { statusCode } = (await send(access, API_PATH, { signal })).destroy();
    return notAGateway(server, `status ${statusCode}`);
  } catch (error) {
    if (error instanceof SluiceError && error.status !== undefined) return answered(server, error);
    const cause = messageOf(error).replace(/^the connection to \S+ failed: /, '');
    return notConnected(server, signal.aborted ? `no answer in ${ANSWER_MS / 1000} s` : cause);
  }
}

function answered(server: string, { status, step, message }: SluiceError): Status {
  if (step === undefined) return notAGateway(server, message);
  if (status !== 401)
    return fail(`the gateway at ${server} does not serve tokens there: ${message}`, LEAD_IT_HERE);
  if (message.includes('has expired')) return ok(`${server} leads to this gateway`);
  return fail(
    `${server} leads to a gateway that lacks this one's key for tokens`,
    `${LEAD_IT_HERE}. If the key is new, wait until every replica has it`,
  );
}

function notAGateway(server: string, answer: string): Status {
  return fail(
    `${server} is answered by something other than a gateway: ${answer}`,
    `${LEAD_IT_HERE}. A proxy in front needs a route for that host, and with listen.tls it must use HTTPS to the gateway`,
  );
}

function notConnected(server: string, cause: string): Status {
  if (/altnames|does not match certificate/.test(cause))
    return fail(
      `${server} has a certificate for another name: ${cause}`,
      "use one of its names in publicUrl, or set publicCaFile if it is the gateway's own certificate",
    );
  if (/certificate has expired/.test(cause))
    return fail(`${server} is not trusted: ${cause}`, 'renew the certificate of whatever ends TLS there');
  if (/certificate/.test(cause))
    return fail(
      `${server} is not trusted: ${cause}`,
      'have publicCaFile hold the CA of whatever ends TLS there, or unset it for a public CA. With the chart, see publicTls',
    );
  if (/EPROTO/.test(cause))
    return fail(
      `${server} does not complete a TLS handshake: ${cause}`,
      'set listen.tls, or end TLS in front of the gateway',
    );
  // Many networks do not let a Pod out and in again, and callers who cannot connect use the API server.
  return warn(
    `${server} cannot be reached from here, though callers may reach it: ${cause}`,
    'run a command with --route direct from outside. If that fails too, check the DNS name, the load balancer and any firewall',
  );
}
