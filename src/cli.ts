#!/usr/bin/env node
import { createRequire } from 'node:module';
import { basename } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { oneLine, printError } from './commands/terminal.js';

const { version } = createRequire(import.meta.url)('../package.json') as { version: string };
const programName = basename(process.argv[1] ?? '') === 'kubectl-sluice' ? 'kubectl sluice' : 'sluice';

const program = new Command(programName)
  .description('Reach Kubernetes workloads with only your own token.')
  .version(version)
  .enablePositionalOptions()
  .configureOutput({ outputError: (message, write) => write(`${oneLine(message)}\n`) });

function command(usage: string, description: string, ...examples: string[]): Command {
  const lines = examples.map((example) => `  ${programName} ${example}`);
  return program
    .command(usage)
    .description(description)
    .addHelpText('after', `\nExamples:\n${lines.join('\n')}`);
}

function clientCommand(verb: string, description: string, ...examples: string[]): Command {
  const client = command(verb, description, ...examples)
    .argument('<name>', 'an Instance, or RESOURCE/NAME')
    .optionsGroup('Connection:')
    .addOption(
      new Option('--server <url>', 'the gateway; without it, the kubeconfig is used').env('SLUICE_SERVER'),
    )
    .addOption(new Option('--token <token>', 'your bearer token').env('SLUICE_TOKEN'))
    .addOption(new Option('--workspace <id>', 'the workspace').env('SLUICE_WORKSPACE'))
    .option('--certificate-authority <file>', 'the CA of --server')
    .option('--kubeconfig <file>', 'the kubeconfig')
    .option('--context <name>', "the kubeconfig's context")
    .optionsGroup('Options:')
    .option('-n, --namespace <namespace>', 'the namespace of RESOURCE/NAME');
  return verb === 'describe'
    ? client
    : client.option('-c, --component <name>', 'needed if several offer the verb');
}

function wholeNumber(max = Number.MAX_SAFE_INTEGER): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(
      `It must be a whole number${max < Number.MAX_SAFE_INTEGER ? ` up to ${max}` : ''}.`,
    );
  };
}
const port = wholeNumber(65_535);

// Each action imports its command, so that a run loads only what it uses.

command('serve', 'run the gateway', 'serve --config gateway.yaml')
  .requiredOption('--config <file>', 'a GatewayConfig, in YAML or JSON')
  .action(async (flags) => (await import('./commands/serve.js')).serve(flags));

command(
  'agent',
  'supervise a command in a workload',
  'agent --workdir /workspace --token-file /run/token -- npm run dev',
)
  .argument('<command...>', 'what to run, after --')
  .requiredOption('--workdir <directory>', 'where the command runs and files are synced')
  .requiredOption('--token-file <file>', 'the control token')
  .option('--host <address>', 'the address to listen on', '127.0.0.1')
  .option('--port <port>', 'the control port', port, 7070)
  .option('--exec-port <port>', 'the exec port', port, 7071)
  .action(async (argv, flags) => (await import('./commands/agent.js')).agent(argv, flags));

clientCommand(
  'describe',
  'show what an instance offers',
  'describe shop',
  'describe apps/shop -n team-a -o json',
)
  .addOption(new Option('-o, --output <format>').choices(['table', 'json']).default('table'))
  .action(async (name, flags) => (await import('./commands/describe.js')).describe(name, flags));

clientCommand('logs', "print an instance's log", 'logs shop --tail 100', 'logs shop -c api -f')
  .option('-f, --follow', 'keep printing, and resume after a cut')
  .option('--tail <lines>', 'start this many lines from the end', wholeNumber())
  .action(async (name, flags) => (await import('./commands/logs.js')).logs(name, flags));

clientCommand(
  'exec',
  'run a command in an instance',
  'exec shop -- npm test',
  "exec shop --timeout 10 -- sh -c 'ls | wc -l'",
)
  .argument('<argv...>', 'the command, after --; no shell reads it')
  .option('--timeout <seconds>', "default: the contract's ceiling", wholeNumber())
  .option('--workdir <path>', 'relative to the workspace')
  .action(async (name, argv, flags) => (await import('./commands/exec.js')).exec(name, argv, flags));

clientCommand(
  'port-forward',
  'forward a local port to an instance',
  'port-forward shop 5432',
  'port-forward shop --verb redis 0',
)
  .argument('<local-port>', 'on loopback; 0 takes a free one', port)
  .option('--verb <verb>', 'the TCP verb', 'portforward')
  .action(async (name, local, flags) =>
    (await import('./commands/port-forward.js')).portForward(name, local, flags),
  );

clientCommand(
  'call',
  'call any verb',
  'call shop proxy/health',
  'call shop restart -X POST',
  'call shop sync -d @files.json',
)
  .argument('<verb>', 'VERB[/TAIL][?QUERY]')
  .option('-X, --request <method>', 'default: GET, or POST with -d')
  .option('-d, --data <body>', 'the body, or @FILE, or @- for stdin')
  .option('-H, --header <header>', '"Name: value"; may be repeated', (header, all: string[] = []) => [
    ...all,
    header,
  ])
  .action(async (name, path, flags) => (await import('./commands/call.js')).call(name, path, flags));

command(
  'render',
  'show, offline, where each verb leads or why it is refused',
  'render template.yaml instance.yaml',
  'render - --config gateway.yaml < rendered.yaml',
)
  .argument('<file...>', 'manifests in YAML or JSON; - is stdin')
  .option('--config <file>', 'the GatewayConfig, for runtimeNamespace and kinds')
  .addOption(new Option('-o, --output <format>').choices(['table', 'json']).default('table'))
  .action(async (files, flags) => (await import('./commands/render.js')).render(files, flags));

// A reader that has had enough, as `head` does, is no error.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') printError(error);
  process.exit(error.code === 'EPIPE' ? 0 : 1);
});

try {
  await program.parseAsync();
} catch (error) {
  printError(error);
  // Not before what is already printed has been written.
  process.stdout.write('', () => process.exit(1));
}
