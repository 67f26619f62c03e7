import { createSecureContext, type SecureContextOptions, type Server } from 'node:tls';
import type { Logger } from 'pino';
import type { TlsSettings } from '../../config/schema.js';
import { messageOf } from '../../contract/refusal.js';
import { readText } from '../../support/documents.js';
import { FollowedFiles } from '../../support/followed-files.js';

/** The listener's certificate, followed as its files change. Open connections keep the one that they have. */
export class Certificate {
  options: SecureContextOptions;

  private constructor(private readonly files: FollowedFiles<SecureContextOptions>) {
    this.options = files.value;
  }

  static async load(settings: TlsSettings): Promise<Certificate> {
    try {
      return new Certificate(await FollowedFiles.load(() => readPair(settings), checked));
    } catch (error) {
      throw new Error(
        `listen.tls: ${messageOf(error)}; certFile and keyFile must be a matching pair, in PEM`,
      );
    }
  }

  follow(server: Server, log: Logger): void {
    this.files.follow(
      (pair) => {
        this.update(server, pair);
        log.info('the TLS certificate was reloaded');
      },
      (error) => log.error({ error }, 'keeping the last TLS certificate'),
    );
  }

  update(server: Server, change: SecureContextOptions): void {
    const options = checked({ ...this.options, ...change });
    server.setSecureContext(options);
    this.options = options;
  }

  close(): void {
    this.files.close();
  }
}

function checked(options: SecureContextOptions): SecureContextOptions {
  createSecureContext(options);
  return options;
}

async function readPair({ certFile, keyFile }: TlsSettings): Promise<{ cert: string; key: string }> {
  const [cert, key] = await Promise.all([readText(certFile), readText(keyFile)]);
  // Node takes an empty file for no certificate at all.
  if (cert.trim() === '' || key.trim() === '') throw new Error('a file is empty');
  return { cert, key };
}
