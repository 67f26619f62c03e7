import { loadConfig } from '../config/load.js';
import { runGateway } from '../gateway/gateway.js';
import { tuneHeap } from '../support/heap.js';
import { createLog } from '../support/log.js';

export async function serve(options: { config: string }): Promise<void> {
  tuneHeap();
  const config = await loadConfig(options.config);
  const log = createLog();
  const starting = runGateway(config, log.logger);
  const stopped = new Promise<void>((resolve) => {
    process.on('SIGTERM', () => starting.then((gateway) => gateway.drain()).then(resolve, resolve));
    process.on('SIGINT', () => starting.then((gateway) => gateway.close()).then(resolve, resolve));
  });
  await starting;
  await stopped;
  await log.close();
  process.exit(0);
}
