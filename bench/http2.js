import { connect } from 'node:http2';
import { findProgram, run } from '../test/support/processes.js';
import { assertRight } from './load.js';
import { callOf, SMALL_BODY } from './payloads.js';

/** A few callers, such as browsers or an ingress's workers, each with several calls in flight. */
const [CONNECTIONS, STREAMS] = [8, 8];

export const h2load = findProgram('h2load');
export const H2LOAD_NOTE = `Load from h2load, on ${CONNECTIONS} connections with ${STREAMS} streams each.`;

export function speaksHttp2({ url }) {
  const session = connect(url, { rejectUnauthorized: false });
  return new Promise((resolve) => {
    session.on('remoteSettings', () => resolve(true));
    for (const event of ['error', 'close']) session.on(event, () => resolve(false));
  }).finally(() => session.destroy());
}

/** h2load ends with 0 whatever the answers were, and falls back to HTTP/1.1. So its report is checked. */
export async function hammerHttp2({ url }, seconds) {
  const { path, token } = callOf(0, 'api/small');
  const flags = ['-c', CONNECTIONS, '-m', STREAMS, '-D', seconds, '-H', `authorization: Bearer ${token}`];
  const { stdout, stderr } = await run(h2load, [...flags, url + path]);
  const count = Number(/(\d+) succeeded, 0 failed, 0 errored, 0 timeout/.exec(stdout)?.[1]);
  const bodyBytes = Number(/\((\d+)\) data/.exec(stdout)?.[1]);
  const isRight =
    /^Application protocol: h2$/m.test(stdout) &&
    / 2xx, 0 3xx, 0 4xx, 0 5xx/.test(stdout) &&
    count > 0 &&
    bodyBytes >= count * SMALL_BODY.length;
  assertRight(isRight && !stderr, url, stdout + stderr);
  return { count, seconds };
}
