import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { isIP } from 'node:net';
import forge from 'node-forge';

const { pki, md } = forge;
const DAY_MS = 86_400_000;

/** A key and a certificate in PEM. With no `issuer` it is a CA. */
export function certificate(commonName, { issuer, names = [], organization } = {}) {
  const { privateKey: key, publicKey } = generateKeyPairSync('rsa', {
    modulusLength: 2048,
    privateKeyEncoding: { type: 'pkcs1', format: 'pem' },
    publicKeyEncoding: { type: 'spki', format: 'pem' },
  });
  const cert = pki.createCertificate();
  cert.publicKey = pki.publicKeyFromPem(publicKey);
  cert.serialNumber = `01${randomBytes(8).toString('hex')}`;
  cert.validity = { notBefore: new Date(Date.now() - DAY_MS), notAfter: new Date(Date.now() + DAY_MS) };
  const subject = [{ shortName: 'CN', value: commonName }];
  if (organization) subject.push({ shortName: 'O', value: organization });
  cert.setSubject(subject);
  cert.setIssuer(issuer ? pki.certificateFromPem(issuer.cert).subject.attributes : subject);
  const altNames = names.map((name) => (isIP(name) ? { type: 7, ip: name } : { type: 2, value: name }));
  cert.setExtensions([
    { name: 'basicConstraints', cA: !issuer },
    issuer
      ? { name: 'extKeyUsage', serverAuth: true, clientAuth: true }
      : { name: 'keyUsage', keyCertSign: true },
    ...(altNames.length > 0 ? [{ name: 'subjectAltName', altNames }] : []),
  ]);
  cert.sign(pki.privateKeyFromPem(issuer?.key ?? key), md.sha256.create());
  return { key, cert: pki.certificateToPem(cert) };
}
