import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import type { Config } from '../../config/config.js';
import { messageOf } from '../../contract/refusal.js';
import type { PublicAddress } from '../../protocol/tokens.js';
import { readText } from '../../support/documents.js';
import type { TokenSettings } from './settings.js';

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/** The files are read each time, since both can be renewed. */
export async function publicAddressOf(config: Config & TokenSettings): Promise<PublicAddress | undefined> {
  const { publicUrl, publicCaFile, listen } = config;
  if (!publicUrl) return undefined;
  const { origin: server, hostname, protocol } = new URL(publicUrl);
  if (!publicCaFile || protocol !== 'https:') return { server };
  const authorities = await certificatesIn(publicCaFile, 'publicCaFile');
  const chain = listen.tls ? await certificatesIn(listen.tls.certFile, 'listen.tls.certFile') : [];
  return {
    server,
    // Only the certificates: the file may hold a key as well.
    certificateAuthorityData: btoa(authorities.join('')),
    tlsServerName: serverNameFor(hostname.replace(/^\[|\]$/g, ''), chain, authorities),
  };
}

/** If the CA is that of the gateway's own certificate, and that is not for this host, a name that it is for. */
function serverNameFor(
  host: string,
  chain: readonly X509Certificate[],
  authorities: readonly X509Certificate[],
): string | undefined {
  const [own] = chain;
  const isTrusted = (each: X509Certificate): boolean =>
    authorities.some(({ raw, publicKey }) => raw.equals(each.raw) || each.verify(publicKey));
  if (!own || !chain.some(isTrusted) || (isIP(host) ? own.checkIP(host) : own.checkHost(host)))
    return undefined;
  return /(?:^|, )DNS:([a-z0-9.-]+)(?:,|$)/i.exec(own.subjectAltName ?? '')?.[1];
}

async function certificatesIn(file: string, setting: string): Promise<X509Certificate[]> {
  try {
    const blocks = (await readText(file)).match(CERTIFICATE);
    if (!blocks) throw new Error(`${file} holds no certificate in PEM`);
    return blocks.map((block) => new X509Certificate(block));
  } catch (error) {
    throw new Error(`${setting}: ${messageOf(error)}`);
  }
}
