import { pino } from 'pino';
import type { ObjectRef } from '../contract/object-ref.js';
import { detailOf, Refusal } from '../contract/refusal.js';
import { WakeAll } from '../features/idle/index.js';
import { loadConfig } from '../gateway/config.js';
import { openSource } from '../sources/open.js';
import { printError, printWarning } from './terminal.js';

export async function wake(flags: { readonly config: string }): Promise<void> {
  const config = await loadConfig(flags.config);
  const counts = { woken: 0, failed: 0 };
  const source = await openSource({ ...config, watches: false }, pino({ level: 'silent' }));
  if (source.writer)
    await new WakeAll(config, source, source.writer, {
      onWoken(ref) {
        counts.woken++;
        console.log(`woken: ${nameOf(ref)}`);
      },
      onFailure(ref, error) {
        const problem = `${nameOf(ref)}: ${detailOf(error)}`;
        // A 409 is about an annotation that a tenant has changed, and no tenant may block an upgrade.
        if (error instanceof Refusal && error.code === 409) return printWarning(problem);
        counts.failed++;
        printError(problem);
      },
    }).run();
  await source.close();
  console.log(`woken: ${counts.woken}, failed: ${counts.failed}`);
  if (counts.failed > 0) process.exitCode = 1;
}

function nameOf({ kind, namespace, name }: ObjectRef): string {
  return `${kind.resource}${name && `/${name}`}${namespace ? ` in ${namespace}` : ''}`;
}
