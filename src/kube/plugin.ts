import { spawn } from 'node:child_process';
import { jsonIn } from '../contract/dot-path.js';
import { clock } from '../support/clock.js';

const MAX_OUTPUT_BYTES = 1024 * 1024;

/** A program that prints a credential, as JSON. */
export interface Plugin {
  readonly command: string;
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly interactive: boolean;
  readonly installHint: string | undefined;
  readonly timeoutMs: number;
}

/** Its stderr is ours, so that a prompt shows at once. Its stdout is never quoted. */
export function runPlugin({
  command,
  args,
  env,
  interactive,
  installHint,
  timeoutMs,
}: Plugin): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const child = spawn(command, args, {
      env: { ...process.env, ...env },
      stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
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
