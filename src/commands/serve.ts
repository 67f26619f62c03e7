import { setFlagsFromString } from 'node:v8';
import { loadConfig } from '../config/load.js';
import { runGateway } from '../gateway/gateway.js';
import { createLog } from '../support/log.js';

export async function serve(options: { config: string }): Promise<void> {
  // After one busy spell V8 would take per-request objects for long-lived ones, and collect them five times slower.
  setFlagsFromString('--no-allocation-site-pretenuring');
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
