import { stat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { finishConfig, loadConfig, warningsIn } from '../gateway/config.js';
import { manifestFiles } from '../sources/files/directory.js';
import { Manifests } from '../sources/files/manifests.js';
import { decodeText, readText } from '../support/documents.js';
import { renderRoutes } from './render-routes.js';
import { printTable } from './terminal.js';

export async function render(
  paths: string[],
  flags: { config?: string; output: 'table' | 'json' },
): Promise<void> {
  const config = flags.config ? await loadConfig(flags.config) : finishConfig({});
  for (const warning of warningsIn(config)) console.error(`warning: ${warning}`);
  const manifests = new Manifests(config.catalog);
  for (const file of (await Promise.all(paths.map(filesAt))).flat()) {
    if (file === '-') manifests.addFile('stdin', decodeText(await buffer(process.stdin), 'stdin'));
    else manifests.addFile(file, await readText(file));
  }

  const routes = await renderRoutes(manifests, config);
  if (routes.length === 0) {
    const resources = [...config.catalog.kinds.keys()].join(', ');
    throw new Error(
      `the input has nothing to render (${resources}); for another kind, pass a --config that lists it`,
    );
  }
  if (flags.output === 'json') {
    console.log(JSON.stringify(routes, null, 2));
  } else {
    const rows = routes.map(({ instance, verb = '-', methods, target, refusal, problem }) => [
      instance,
      verb,
      methods?.join(',') ?? '-',
      refusal ? `REFUSED ${refusal.code}: ${refusal.message}` : (target ?? `PROBLEM: ${problem}`),
    ]);
    printTable([['INSTANCE', 'VERB', 'METHODS', 'TARGET'], ...rows]);
  }
  if (routes.some(({ refusal, problem }) => refusal || problem)) process.exitCode = 1;
}

async function filesAt(path: string): Promise<string[]> {
  const isDirectory = path !== '-' && (await stat(path).catch(() => undefined))?.isDirectory();
  return isDirectory ? manifestFiles(path) : [path];
}
