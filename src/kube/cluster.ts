import type { ConnectionOptions } from 'node:tls';
import { trusting } from '../contract/api-access.js';
import { field } from '../contract/dot-path.js';
import { isProxyUrl } from '../support/proxy.js';
import { readPem } from './pem.js';
import type { Section } from './section.js';

const FIELDS = [
  'server',
  'certificate-authority',
  'certificate-authority-data',
  'insecure-skip-tls-verify',
  'tls-server-name',
  'proxy-url',
  // Sluice never asks for compression.
  'disable-compression',
  'extensions',
];

export interface Cluster {
  readonly url: URL;
  readonly tls: ConnectionOptions;
  readonly proxy: URL | undefined;
  /** What `provideClusterInfo` gives to an exec plugin. */
  readonly info: object;
}

export async function readCluster(section: Section): Promise<Cluster> {
  section.warnOfFieldsOtherThan(FIELDS);
  const server = section.text('server');
  const url = URL.parse(server ?? '');
  if (url?.protocol !== 'https:' && url?.protocol !== 'http:')
    throw section.error('server', 'must be a URL that starts with https:// or http://');

  const proxyUrl = section.text('proxy-url');
  const proxy = proxyUrl === undefined ? undefined : URL.parse(proxyUrl);
  if (proxy === null || (proxy && !isProxyUrl(proxy)))
    throw section.error('proxy-url', 'must be a URL that starts with http://, https:// or socks5://');

  const skipsVerify = section.flag('insecure-skip-tls-verify');
  const ca =
    url.protocol === 'https:' ? await readPem(section, 'certificate-authority', 'certificate') : undefined;
  if (ca && skipsVerify)
    throw section.error('certificate-authority', 'and insecure-skip-tls-verify are both set; remove one');
  const servername = section.text('tls-server-name');
  const forPlugin = section
    .sections('extensions')
    .find((extension) => extension.text('name') === 'client.authentication.k8s.io/exec');

  return {
    url,
    tls: { ...trusting(ca), servername, rejectUnauthorized: !skipsVerify },
    proxy,
    info: {
      server,
      'tls-server-name': servername,
      'insecure-skip-tls-verify': skipsVerify || undefined,
      'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
      'proxy-url': proxyUrl,
      'disable-compression': section.flag('disable-compression') || undefined,
      config: field(forPlugin?.value, 'extension') ?? null,
    },
  };
}
