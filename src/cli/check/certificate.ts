import { X509Certificate } from 'node:crypto';
import type { TlsSettings } from '../../config/schema.js';
import { messageOf } from '../../contract/refusal.js';
import { Certificate } from '../../core/auth/certificate.js';
import { reportOn, type Status } from './report.js';

const DAY_MS = 86_400_000;
const WARNING_DAYS = 14;
const RENEW = 'renew listen.tls.certFile. With the chart, that is the TLS Secret';

const { ok, warn, fail, skip } = reportOn('certificate');

/** Gives the listener's certificate and its intermediates, or none if they cannot be used. */
export async function checkCertificate(tls: TlsSettings | undefined): Promise<X509Certificate[]> {
  if (!tls) {
    skip('listen.tls is not set, so the gateway serves plain HTTP');
    return [];
  }
  const loaded = await Certificate.load(tls).catch(messageOf);
  if (typeof loaded === 'string') {
    fail(loaded, 'point listen.tls at a certificate and the key that it was issued for');
    return [];
  }
  const chain = certificatesIn(String(loaded.options.cert));
  const [leaf, ...intermediates] = chain;
  if (!leaf) throw new Error(`${tls.certFile} holds no certificate`);
  ok('it matches its key');
  if (leaf.subjectAltName) ok(`it is for ${leaf.subjectAltName}`);
  else
    fail(
      'it has no subject alternative name, so most clients refuse it',
      "reissue it with the gateway's names",
    );
  checkDates(leaf, 'it');
  for (const each of intermediates) checkDates(each, `its intermediate ${JSON.stringify(each.subject)}`);
  return chain;
}

function checkDates(certificate: X509Certificate, name: string): Status {
  const [from, to] = [new Date(certificate.validFrom), new Date(certificate.validTo)];
  const leftMs = to.getTime() - Date.now();
  if (leftMs < 0) return fail(`${name} expired at ${to.toISOString()}`, RENEW);
  if (!isCurrent(certificate))
    return fail(
      `${name} is not valid until ${from.toISOString()}`,
      "correct this machine's clock, or the issuer's",
    );
  if (leftMs < WARNING_DAYS * DAY_MS) return warn(`${name} expires soon, at ${to.toISOString()}`, RENEW);
  return ok(`${name} is valid until ${to.toISOString()}`);
}

/** As in Go, a block that does not parse is skipped. */
export function certificatesIn(pem: string): X509Certificate[] {
  return (pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).flatMap((block) => {
    try {
      return new X509Certificate(block);
    } catch {
      return [];
    }
  });
}

/** Whether signatures lead from the first of `chain` to one of `anchors`. Its own dates are checked apart. */
export function isTrusted(
  [first, ...intermediates]: readonly X509Certificate[],
  anchors: readonly X509Certificate[],
): boolean {
  if (!first) return false;
  const isIssuer = (issuer: X509Certificate): boolean =>
    issuer.ca && isCurrent(issuer) && first.checkIssued(issuer) && first.verify(issuer.publicKey);
  if (anchors.some((anchor) => anchor.raw.equals(first.raw) || isIssuer(anchor))) return true;
  const next = intermediates.find(isIssuer);
  return next !== undefined && isTrusted([next, ...intermediates.filter((each) => each !== next)], anchors);
}

function isCurrent({ validFrom, validTo }: X509Certificate): boolean {
  return Date.parse(validFrom) <= Date.now() && Date.now() <= Date.parse(validTo);
}
