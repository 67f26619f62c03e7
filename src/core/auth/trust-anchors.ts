/** OpenSSL's trust settings, in DER: a list of trusted uses that holds only clientAuth (1.3.6.1.5.5.7.3.2). */
const TRUSTED_FOR_CLIENTS = Buffer.from('300c300a06082b06010505070302', 'hex');

/**
 * Marks each CA as trusted in itself, so that an intermediate needs no root, as in Go.
 * `allowPartialTrustChain` would say the same, but a TLS server drops that option.
 */
export function asTrustAnchors(pem: string): string {
  return pem.replace(/-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----/g, (_, base64: string) => {
    const marked = Buffer.concat([Buffer.from(base64, 'base64'), TRUSTED_FOR_CLIENTS]).toString('base64');
    const lines = marked.match(/.{1,64}/g)?.join('\n');
    return `-----BEGIN TRUSTED CERTIFICATE-----\n${lines}\n-----END TRUSTED CERTIFICATE-----`;
  });
}
