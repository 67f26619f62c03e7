import { clock } from '../support/clock.js';

/** A server that rejects every credential must not make each call ask for another. */
const REFRESH_INTERVAL_MS = 1000;

export interface Credential {
  readonly token?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  /** In ms since 1970. Without it, or as NaN, the credential lasts until it is rejected. */
  readonly expiresAt?: number;
}

/** An exec plugin, or an OIDC provider. */
export interface CredentialProvider {
  /** Changes when its settings do. */
  readonly id: string;
  fetch(): Promise<Credential>;
}

/** Fetches a credential once for all who wait, and keeps it until it expires or is rejected. */
export class CredentialCache {
  private entry:
    | { readonly id: string; readonly result: Promise<Credential>; credential?: Credential }
    | undefined;
  private mayRefreshAt = 0;

  get({ id, fetch }: CredentialProvider): Promise<Credential> {
    const hasExpired = (this.entry?.credential?.expiresAt ?? Number.NaN) <= clock.wallTime();
    if (this.entry?.id === id && !hasExpired) return this.entry.result;

    const result = fetch();
    const entry: CredentialCache['entry'] = { id, result };
    const forget = (): void => {
      if (this.entry === entry) this.entry = undefined;
    };
    result.then(
      (credential) => Object.assign(entry, { credential }),
      () => clock.setTimeout(forget, REFRESH_INTERVAL_MS).unref(),
    );
    this.entry = entry;
    return result;
  }

  /** Drops the credential, unless a newer one has replaced it. */
  reject({ token, cert }: Credential): void {
    const credential = this.entry?.credential;
    const isCurrent =
      credential && (credential.token ? credential.token === token : credential.cert === cert);
    if (!isCurrent || clock.now() < this.mayRefreshAt) return;
    this.mayRefreshAt = clock.now() + REFRESH_INTERVAL_MS;
    this.entry = undefined;
  }
}
