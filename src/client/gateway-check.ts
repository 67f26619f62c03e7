import { API_PATH } from '../contract/address.js';
import { basePath, withoutClientCertificate } from '../contract/api-access.js';
import { clock } from '../support/clock.js';
import type { Access } from './access.js';
import { isTransient, SluiceError } from './errors.js';
import { ask } from './send.js';
import { keyOf, MAX_KEEP_MS, readEntry, writeEntry } from './token-cache.js';

const TIMEOUT_MS = 30_000;

/** Asks with no credential. A gateway refuses that in its own way, and an API server marks all that it relays. */
export async function isGateway(access: Access): Promise<boolean> {
  const key = keyOf('gateway', access.url.origin, basePath(access.url));
  if (await readEntry(key)) return true;
  const anonymous = { ...access, headers: {}, tls: withoutClientCertificate(access.tls) };
  const error = await ask(anonymous, basePath(access.url) + API_PATH, {}, TIMEOUT_MS).catch(
    (error: unknown) => error,
  );
  if (!(error instanceof SluiceError) || error.answer?.headers['audit-id']) return false;
  if (error.step === undefined && isTransient(error)) throw error;
  if (error.step === undefined) return false;
  await writeEntry(key, { until: clock.wallTime() + MAX_KEEP_MS });
  return true;
}

export async function checkIsGateway(access: Access): Promise<void> {
  if (await isGateway(access)) return;
  throw new Error(
    `a Sluice token needs the gateway's own address, and ${access.url.origin} is not that; pass --server or set SLUICE_SERVER, as \`sluice token -o env\` prints it`,
  );
}
