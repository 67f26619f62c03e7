import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { Section } from './section.js';

/** Node's decoder takes more than kubectl's. */
const BASE64 = /^(?:[a-z\d+/]{4})*(?:[a-z\d+/]{2}==|[a-z\d+/]{3}=)?$/i;

/** The PEM in the file that `key` names, or in `key`-data. It is checked here, where the field can be named. */
export async function readPem(
  section: Section,
  key: string,
  holds: 'certificate' | 'private key',
): Promise<string | undefined> {
  const dataKey = `${key}-data`;
  section.refuseBoth(key, dataKey);
  const [file, data] = [section.path(key), section.text(dataKey)];
  if (file) {
    const pem = await readFile(file, 'utf8').catch((error: NodeJS.ErrnoException) => {
      throw section.error(key, `names ${file}, which cannot be read (${error.code})`);
    });
    if (isPem(pem, holds)) return pem;
    throw section.error(key, `names ${file}, which ${pem.trim() ? `holds no ${holds} in PEM` : 'is empty'}`);
  }
  if (!data) return undefined;
  const pem = Buffer.from(data, 'base64').toString();
  if (!isPem(pem, holds)) throw section.error(dataKey, `is not the base64 of a ${holds} in PEM`);
  if (!BASE64.test(data.replace(/[\r\n]/g, '')))
    throw section.error(dataKey, 'must be base64 with its "=" padding, and no spaces');
  return pem;
}

function isPem(pem: string, holds: 'certificate' | 'private key'): boolean {
  try {
    return Boolean(holds === 'certificate' ? new X509Certificate(pem) : createPrivateKey(pem));
  } catch {
    return false;
  }
}

export function isKeyPair(cert: string, key: string): boolean {
  try {
    return new X509Certificate(cert).checkPrivateKey(createPrivateKey(key));
  } catch {
    return false;
  }
}
