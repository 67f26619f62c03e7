import { generateKeyPairSync, randomBytes, sign, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import forge from 'node-forge';

const { pki, asn1 } = forge;
const DAY_MS = 86_400_000;
const ECDSA_WITH_SHA256 = '1.2.840.10045.4.3.2';

const primitive = (type, bytes) => asn1.create(asn1.Class.UNIVERSAL, type, false, bytes);
const sequence = (...items) => asn1.create(asn1.Class.UNIVERSAL, asn1.Type.SEQUENCE, true, items);
const time = (days) => primitive(asn1.Type.UTCTIME, asn1.dateToUtcTime(new Date(Date.now() + days * DAY_MS)));
const encode = (value) => Buffer.from(asn1.toDer(value).getBytes(), 'binary');
const decode = (der) => asn1.fromDer(der.toString('binary'), { decodeBitStrings: false });
const subjectOf = (pem) => decode(new X509Certificate(pem).raw).value[0].value[5];

/**
 * A key and a certificate in PEM. With no `issuer` it is a root CA. It expires in `days`.
 * It is put together here because forge signs only with RSA, which takes half a second for each.
 */
export function certificate(commonName, { issuer, names = [], organization, isCa = !issuer, days = 1 } = {}) {
  const { privateKey: key, publicKey } = generateKeyPairSync('ec', {
    namedCurve: 'P-256',
    privateKeyEncoding: { type: 'sec1', format: 'pem' },
    publicKeyEncoding: { type: 'spki', format: 'der' },
  });
  const fields = pki.createCertificate();
  fields.setSubject([
    { shortName: 'CN', value: commonName },
    ...(organization ? [{ shortName: 'O', value: organization }] : []),
  ]);
  const altNames = names.map((name) => (isIP(name) ? { type: 7, ip: name } : { type: 2, value: name }));
  fields.setExtensions([
    { name: 'basicConstraints', cA: isCa },
    !isCa
      ? { name: 'extKeyUsage', serverAuth: true, clientAuth: true }
      : { name: 'keyUsage', keyCertSign: true },
    ...(altNames.length > 0 ? [{ name: 'subjectAltName', altNames }] : []),
  ]);

  const subject = pki.distinguishedNameToAsn1(fields.subject);
  const algorithm = sequence(primitive(asn1.Type.OID, asn1.oidToDer(ECDSA_WITH_SHA256).getBytes()));
  const version3 = asn1.create(asn1.Class.CONTEXT_SPECIFIC, 0, true, [primitive(asn1.Type.INTEGER, '\x02')]);
  const body = sequence(
    version3,
    primitive(asn1.Type.INTEGER, `\x01${randomBytes(8).toString('binary')}`),
    algorithm,
    issuer ? subjectOf(issuer.cert) : subject,
    sequence(time(-2), time(days)),
    subject,
    decode(publicKey),
    pki.certificateExtensionsToAsn1(fields.extensions),
  );
  const signature = sign('sha256', encode(body), issuer?.key ?? key);
  const signed = sequence(
    body,
    algorithm,
    primitive(asn1.Type.BITSTRING, `\0${signature.toString('binary')}`),
  );
  return { key, cert: new X509Certificate(encode(signed)).toString() };
}
