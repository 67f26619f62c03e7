#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { messageOf } from './contract/refusal.js';

const { version } = createRequire(import.meta.url)('../package.json') as { version: string };

// Each action imports its command, so that a run loads only what it uses.
const program = new Command('sluice')
  .description('Reach Kubernetes workloads with only your own token.')
  .version(version)
  .showSuggestionAfterError(false);

program
  .command('serve')
  .description('run the gateway')
  .requiredOption('--config <file>', 'a GatewayConfig, in YAML or JSON')
  .action(async (options) => (await import('./commands/serve.js')).serve(options));

try {
  await program.parseAsync();
} catch (error) {
  process.stderr.write(
    `error: ${messageOf(error)
      .replace(/\p{Cc}+/gu, ' ')
      .trim()}\n`,
  );
  process.exit(1);
}
