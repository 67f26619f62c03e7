import { spawn } from 'node:child_process';
import { jsonIn } from '../contract/dot-path.js';
import { clock } from '../support/clock.js';

const MAX_OUTPUT_BYTES = 1024 * 1024;
const UNATTENDED_MS = 60_000;
const SIGN_IN_MS = 15 * 60_000;
/** A server that rejects every credential must not make each call start a process. */
const REFRESH_INTERVAL_MS = 1000;

export interface Credential {
  readonly token?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  /** In ms since 1970. Without it, or as NaN, the credential lasts until it is rejected. */
  readonly expiresAt?: number;
}

/** A program that prints a credential, as JSON. */
export interface Plugin {
  readonly command: string;
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly mayUseStdin: boolean;
  readonly installHint?: string | undefined;
  credentialIn(output: unknown): Credential;
}

/** Runs a plugin once for all who wait, and keeps its credential until that expires or is rejected. */
export class PluginCache {
  private entry: { readonly id: string; readonly result: Promise<Credential>; held?: Credential } | undefined;
  private mayRefreshAt = 0;

  /** With `isAttended`, a person may be signing in, which takes longer. */
  constructor(readonly isAttended: boolean) {}

  get(plugin: Plugin): Promise<Credential> {
    const id = JSON.stringify(plugin);
    const hasExpired = (this.entry?.held?.expiresAt ?? Number.NaN) <= clock.wallTime();
    if (this.entry?.id === id && !hasExpired) return this.entry.result;

    const result = run(plugin, this.isAttended ? SIGN_IN_MS : UNATTENDED_MS).then(plugin.credentialIn);
    const entry: PluginCache['entry'] = { id, result };
    const forget = (): void => {
      if (this.entry === entry) this.entry = undefined;
    };
    result.then(
      (held) => Object.assign(entry, { held }),
      () => clock.setTimeout(forget, REFRESH_INTERVAL_MS).unref(),
    );
    this.entry = entry;
    return result;
  }

  /** Drops the credential, unless a newer one has replaced it. */
  reject({ token, cert }: Credential): void {
    const held = this.entry?.held;
    const isHeld = held && (held.token ? held.token === token : held.cert === cert);
    if (!isHeld || clock.now() < this.mayRefreshAt) return;
    this.mayRefreshAt = clock.now() + REFRESH_INTERVAL_MS;
    this.entry = undefined;
  }
}

/** Its stderr is ours, so that a prompt shows at once. Its stdout is never quoted. */
function run({ command, args, env, mayUseStdin, installHint }: Plugin, timeoutMs: number): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const child = spawn(command, args, {
      env: { ...process.env, ...env },
      stdio: [mayUseStdin ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    });
    const fail = (problem: string): void => {
      clock.clear(timer);
      child.kill('SIGKILL');
      child.stdout?.destroy();
      reject(new Error(`the credential plugin ${command} ${problem}`));
    };
    const timer = clock.setTimeout(fail, timeoutMs, `gave no answer in ${timeoutMs / 1000} s`).unref();
    const chunks: Buffer[] = [];
    let bytes = 0;
    child.on('error', ({ code }: NodeJS.ErrnoException) =>
      fail(
        code === 'ENOENT'
          ? `was not found${installHint ? `. ${installHint}` : ''}`
          : `cannot be run (${code})`,
      ),
    );
    child.stdout?.on('data', (chunk: Buffer) => {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > MAX_OUTPUT_BYTES) fail('printed more than 1 MiB');
    });
    child.on('close', (code, signal) => {
      clock.clear(timer);
      const output = jsonIn(Buffer.concat(chunks).toString());
      if (code !== 0) fail(`failed with ${signal ?? `exit code ${code}`}`);
      else if (output === undefined) fail('did not print JSON');
      else resolve(output);
    });
  });
}
