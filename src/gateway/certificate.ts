import { createSecureContext, type SecureContextOptions, type Server } from 'node:tls';
import type { Logger } from 'pino';
import type { TlsSettings } from '../config/schema.js';
import { messageOf } from '../contract/refusal.js';
import { clock } from '../support/clock.js';
import { readText } from '../support/documents.js';

const POLL_MS = 1000;

/** The listener's certificate, followed as its files change. Open connections keep the one that they have. */
export class Certificate {
  private timer: NodeJS.Timeout | undefined;
  private lastProblem = '';

  private constructor(
    private readonly settings: TlsSettings,
    public options: SecureContextOptions,
  ) {}

  static async load(settings: TlsSettings): Promise<Certificate> {
    try {
      const pair = await readPair(settings);
      createSecureContext(pair);
      return new Certificate(settings, pair);
    } catch (error) {
      throw new Error(
        `listen.tls: ${messageOf(error)}; certFile and keyFile must be a matching pair, in PEM`,
      );
    }
  }

  follow(server: Server, log: Logger): void {
    this.timer = clock.setInterval(async () => {
      try {
        const pair = await readPair(this.settings);
        if (pair.cert === this.options.cert && pair.key === this.options.key) return;
        this.update(server, pair);
        log.info('the TLS certificate was reloaded');
      } catch (error) {
        // The two files may be in mid-replacement.
        if (this.lastProblem !== messageOf(error))
          log.error({ error: messageOf(error) }, 'keeping the last TLS certificate');
        this.lastProblem = messageOf(error);
      }
    }, POLL_MS);
  }

  update(server: Server, change: SecureContextOptions): void {
    const options = { ...this.options, ...change };
    createSecureContext(options);
    server.setSecureContext(options);
    this.options = options;
    this.lastProblem = '';
  }

  close(): void {
    clock.clear(this.timer);
  }
}

async function readPair({ certFile, keyFile }: TlsSettings): Promise<{ cert: string; key: string }> {
  const [cert, key] = await Promise.all([readText(certFile), readText(keyFile)]);
  // Node takes an empty file for no certificate at all.
  if (cert.trim() === '' || key.trim() === '') throw new Error('a file is empty');
  return { cert, key };
}
