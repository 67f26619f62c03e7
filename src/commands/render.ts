import { buffer } from 'node:stream/consumers';
import { finishConfig, loadConfig } from '../config/load.js';
import { renderRoutes } from '../gateway/render.js';
import { Manifests } from '../sources/files/manifests.js';
import { decodeText, readText } from '../support/documents.js';
import { printTable } from './terminal.js';

export async function render(
  files: string[],
  flags: { config?: string; output: 'table' | 'json' },
): Promise<void> {
  const config = flags.config ? await loadConfig(flags.config) : finishConfig({});
  const manifests = new Manifests(config.catalog);
  for (const file of files) {
    if (file === '-') manifests.addFile('stdin', decodeText(await buffer(process.stdin), 'stdin'));
    else manifests.addFile(file, await readText(file));
  }

  const routes = renderRoutes(manifests, config);
  if (routes.length === 0) {
    const resources = [...config.catalog.kinds.keys()].join(', ');
    throw new Error(
      `the input has nothing to render (${resources}); for another kind, pass a --config that lists it`,
    );
  }
  if (flags.output === 'json') {
    console.log(JSON.stringify(routes, null, 2));
  } else {
    const rows = routes.map(({ instance, verb = '-', methods, target, refusal }) => [
      instance,
      verb,
      methods?.join(',') ?? '-',
      refusal ? `REFUSED ${refusal.code}: ${refusal.message}` : (target ?? ''),
    ]);
    printTable([['INSTANCE', 'VERB', 'METHODS', 'TARGET'], ...rows]);
  }
  if (routes.some(({ refusal }) => refusal)) process.exitCode = 1;
}
