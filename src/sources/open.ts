import type { Logger } from 'pino';
import type { Config } from '../config/config.js';
import { openFilesSource } from './files/source.js';
import type { Source } from './source.js';

export async function openSource(config: Config, log: Logger): Promise<Source> {
  if (config.files) return openFilesSource(config.files, config, log);
  const { openKubernetesSource } = await import('./kubernetes/source.js');
  const settings = config.kubernetes ?? { kcp: false, transport: 'direct', watch: false };
  return openKubernetesSource(settings, config, log);
}
