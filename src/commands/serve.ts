import { loadConfig } from '../config/load.js';
import { runGateway } from '../gateway/gateway.js';
import { createLog } from '../support/log.js';

export async function serve(options: { config: string }): Promise<void> {
  const gateway = await runGateway(await loadConfig(options.config), createLog());
  const stop = (): Promise<never> => gateway.close().then(() => process.exit(0));
  process.on('SIGTERM', stop).on('SIGINT', stop);
}
