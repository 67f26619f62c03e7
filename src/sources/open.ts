import type { Logger } from 'pino';
import type { Config } from '../config/load.js';
import { FilesSource } from './files/files-source.js';
import type { Source } from './source.js';

export async function openSource(config: Config, log: Logger): Promise<Source> {
  if (config.files) return FilesSource.open(config.files, config.catalog, config.cacheSeconds, log);
  // The Kubernetes client takes long to import, so only a gateway that uses a cluster pays for it.
  const { KubernetesSource } = await import('./kubernetes/kubernetes-source.js');
  return KubernetesSource.open(
    config.kubernetes ?? { kcp: false, transport: 'direct' },
    config.limits.lookups,
  );
}
