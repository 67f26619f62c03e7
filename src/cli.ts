#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Option } from 'commander';
import {
  addresses,
  duration,
  namespaces,
  port,
  ports,
  variable,
  verbs,
  wholeNumber,
} from './cli/arguments.js';
import {
  command,
  connectedCommand,
  containerCommand,
  instanceCommand,
  outputOption,
  program,
  replicaOption,
  verbCommand,
} from './cli/program.js';
import { addSshCommands } from './cli/ssh/program.js';
import { printError } from './cli/terminal.js';

const { version } = createRequire(import.meta.url)('../package.json') as { version: string };
program.version(version);

// Each action imports its command, so that a run loads only what it uses.

command('demo', 'run a gateway and a small app on loopback, with no cluster', 'demo').action(async () =>
  (await import('./cli/demo.js')).demo(),
);

command('serve', 'run the gateway', 'serve --config gateway.yaml')
  .requiredOption('--config <file>', 'a GatewayConfig, in YAML or JSON')
  .action(async (flags) => (await import('./cli/serve.js')).serve(flags));

command('check', 'say what is wrong with an install, and how to fix it', 'check --config gateway.yaml')
  .requiredOption('--config <file>', "the gateway's config; run this where the gateway runs")
  .option(
    '--namespaces <names>',
    'the runtime namespaces, with commas between; default: those where the gateway is bound',
    namespaces,
  )
  .action(async (flags) => (await import('./cli/check/check.js')).check(flags));

command('wake', 'wake every workload that a config has suspended', 'wake --all --config gateway.yaml')
  .requiredOption('--all', 'every one; a call wakes a single one')
  .requiredOption('--config <file>', 'the config that suspended them; run this where the gateway runs')
  .action(async (flags) => (await import('./cli/wake.js')).wake(flags));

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
  .addOption(
    new Option('--restart <policy>', 'when to start the command again after it exits')
      .choices(['always', 'on-failure', 'never'])
      .default('never'),
  )
  .option('--stop-grace <seconds>', 'how long the command has to exit upon a signal', wholeNumber(), 3)
  .option('--stdin', "let the command read the agent's stdin")
  .action(async (argv, flags) => (await import('./cli/agent.js')).agent(argv, flags));

command(
  'inject',
  'print what adds the agent to a Deployment or a StatefulSet, or takes it out',
  'inject shop.yaml --image "$IMAGE"',
  'inject - --image "$IMAGE" --port 3000 -- npm start < shop.yaml',
  'inject shop.yaml --remove',
)
  .argument('<file>', 'the workload, in YAML or JSON; - is stdin')
  .argument('[command...]', 'after --: what the container runs, if it has no command')
  .option('--image <image>', "Sluice's image, which the agent is copied from")
  .option('-c, --container <name>', 'needed if the Pod has several')
  .option('--port <port>', "the app's port; default: the one that the container declares", port)
  .addOption(new Option('--remove', 'print the patch that restores the app').conflicts('port'))
  .action(async (file, argv, flags) => (await import('./cli/inject/inject.js')).inject(file, argv, flags));

connectedCommand('list', 'list your workloads', 'list', 'list deploy -n team-a', 'list pods')
  .argument('[resource]', 'default: every kind')
  .option('-n, --namespace <namespace>', "default: the context's, or else all")
  .addOption(new Option('-A, --all-namespaces', "list all, whatever the context's is").conflicts('namespace'))
  .action(async (resource, flags) => (await import('./cli/list.js')).list(resource, flags));

connectedCommand(
  'kubeconfig',
  'print a kubeconfig with which kubectl sees your workloads as Pods',
  'kubeconfig --save',
  'kubeconfig apps -n team-a > apps.yaml',
)
  .argument('[resource]', 'default: all, if the gateway has a kind with pods')
  .option('-n, --namespace <namespace>', "default: the present context's")
  .option('--save', 'add it to your own kubeconfig, as a context')
  .option('--name <name>', "the context's name", 'sluice')
  .action(async (resource, flags) => (await import('./cli/kubeconfig.js')).kubeconfig(resource, flags));

instanceCommand(
  'describe',
  'show what a workload offers, and its Pods',
  'describe shop',
  'describe shop --check',
  'describe apps/shop -n team-a -o json',
)
  .addOption(replicaOption)
  .option('--check', 'say whether you may call each verb, and whether it would reach the workload')
  .addOption(outputOption)
  .action(async (name, flags) => (await import('./cli/describe.js')).describe(name, flags));

containerCommand(
  'logs',
  "print a workload's log",
  'logs shop --tail 100',
  'logs shop -c api -f',
  'logs deploy/shop --previous',
)
  .option('-f, --follow', 'keep printing, and resume after a cut')
  .option('-p, --previous', "print the log of the container's last run that has ended")
  .option('--tail <lines>', 'start this many lines from the end', wholeNumber())
  .addOption(
    new Option('--all-replicas', "print every replica's log, each line after its id").conflicts('replica'),
  )
  .action(async (name, flags) => (await import('./cli/logs.js')).logs(name, flags));

containerCommand(
  'exec',
  'run a command in a workload',
  'exec shop -- npm test',
  'exec shop -it -- sh',
  "exec shop --timeout 10 -- sh -c 'ls | wc -l'",
  'exec shop --detach --env CI=true -- npm run build',
)
  .argument('<argv...>', 'the command, after --; no shell reads it')
  .option('-i, --stdin', 'pass stdin to the command')
  .option('-t, --tty', 'with -i: run the command on a terminal')
  .option('--timeout <seconds>', 'default: the longest that the gateway allows', wholeNumber())
  .option('--workdir <path>', "relative to the agent's working directory")
  .option('--env <name=value>', 'a variable for the command; may be repeated', variable)
  .option('--detach', 'leave the command running, and print its id')
  .action(async (name, argv, flags) => (await import('./cli/exec.js')).exec(name, argv, flags));

verbCommand('ps', 'list your commands in a workload, running and lately ended', 'ps shop')
  .addOption(outputOption)
  .action(async (name, flags) => (await import('./cli/commands.js')).ps(name, flags));

verbCommand('attach', "print a command's output, and follow it to its end", 'attach shop 3f9c2a7be014')
  .argument('<id>', 'as exec --detach or ps prints it')
  .option('-i, --stdin', 'pass stdin to the command, to its end')
  .action(async (name, id, flags) => (await import('./cli/commands.js')).attach(name, id, flags));

verbCommand('kill', 'end a command', 'kill shop 3f9c2a7be014')
  .argument('<id>', 'as exec --detach or ps prints it')
  .action(async (name, id, flags) => (await import('./cli/commands.js')).kill(name, id, flags));

verbCommand(
  'sync <directory>',
  "make a workload's directory follow a local one",
  'sync . shop',
  'sync ./api shop -c api --watch --restart -- npm test',
)
  .argument('[command...]', 'after --: what to run after each round')
  .option('-w, --watch', 'keep sending changes')
  .option('--restart', "restart the workload's command after each round")
  .option('--force', 'also overwrite and delete what the workload has changed, or most of what was synced')
  .option('--dry-run', 'show what a round would change, and change nothing')
  .action(async (directory, name, argv, flags) =>
    (await import('./cli/sync.js')).sync(directory, name, argv, flags),
  );

connectedCommand(
  'cp',
  'copy a file or a directory to or from a workload',
  'cp data.csv shop:import/',
  'cp shop:dist .',
  'cp deploy/shop:logs/app.log app.log -n team-a',
)
  .argument('<source>', 'a local path, or NAME:PATH')
  .argument('<destination>', "the other of the two; PATH starts at the agent's working directory")
  .option('-n, --namespace <namespace>', "the workload's namespace; default: the context's")
  .addOption(replicaOption)
  .option('-c, --component <name>', 'needed if several offer the verb')
  .option('-r, --recursive', 'changes nothing: a directory is always copied whole')
  .action(async (source, destination, flags) => (await import('./cli/cp.js')).cp(source, destination, flags));

verbCommand(
  'port-forward',
  'forward a local port to a workload',
  'port-forward shop 5432',
  'port-forward shop 8080:http',
  'port-forward shop --verb redis 0',
)
  .argument('<ports>', "LOCAL, or [LOCAL]:REMOTE with a Pod's port; 0 takes a free local one", ports)
  .option('--address <addresses>', 'where to listen, with commas between; default: localhost', addresses)
  .option('--verb <verb>', 'the TCP verb', 'portforward')
  .action(async (name, local, flags) =>
    (await import('./cli/port-forward.js')).portForward(name, local, flags),
  );

addSshCommands();

verbCommand('proxy', "serve a workload's app on a local port", 'proxy shop', 'proxy shop -c api --port 9000')
  .option('--verb <verb>', 'the HTTP verb', 'proxy')
  .option('--port <port>', 'the local port; 0 takes a free one', port, 8001)
  .action(async (name, flags) => (await import('./cli/proxy/proxy.js')).proxy(name, flags));

instanceCommand(
  'open',
  "open a workload's app in your browser",
  'open shop',
  'open shop --path /cart --print',
  'open shop --share 2h --print',
)
  .option('-c, --component <name>', 'needed if several can be previewed')
  .option('--verb <verb>', 'needed if several can be previewed')
  .option('--path <path>', 'where in the app to start; default: /')
  .option('--share <duration>', 'let anyone with the link use your rights this long, such as 30m', duration)
  .option('--print', 'print the link, and start no browser')
  .action(async (name, flags) => (await import('./cli/open.js')).open(name, flags));

containerCommand(
  'mcp',
  'serve a workload to an AI agent, by MCP on stdio',
  'mcp shop',
  'mcp deploy/shop -c api',
)
  .option('--verb <verb>', 'the HTTP verb that leads to the app', 'proxy')
  .action(async (name, flags) => (await import('./cli/mcp/mcp.js')).mcp(name, flags, version));

connectedCommand(
  'token',
  'make a short token for one workload, or revoke one',
  'token shop --verbs log,exec --duration 15m -o env',
  'token --revoke ID',
)
  .argument('[name]', 'NAME, or RESOURCE/NAME if several kinds have that name')
  .option('-n, --namespace <namespace>', "its namespace; default: the context's")
  .option('--verbs <verbs>', 'the only verbs that it may call, with commas between; default: all', verbs)
  .option('--duration <duration>', 'how long it lasts, such as 15m; default: 5m', duration)
  .addOption(
    new Option('-o, --output <format>', 'default: the token alone').choices(['json', 'env', 'kubeconfig']),
  )
  .addOption(
    new Option('--revoke <id>', 'end a token that you made').conflicts(['verbs', 'duration', 'output']),
  )
  .action(async (name, flags) => (await import('./cli/token.js')).token(name, flags));

program
  .command('credential', { hidden: true })
  .description('print a token for kubectl, which runs this as a credential plugin')
  .action(async () => (await import('./cli/credential.js')).credential());

verbCommand(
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
  .action(async (name, path, flags) => (await import('./cli/call.js')).call(name, path, flags));

command(
  'render',
  'show, offline, where each verb leads or why it is refused',
  'render template.yaml instance.yaml',
  'render - --config gateway.yaml < rendered.yaml',
)
  .argument('<file...>', 'manifests in YAML or JSON, or directories of them; - is stdin')
  .option('--config <file>', 'the GatewayConfig, for runtimeNamespace and kinds')
  .addOption(outputOption)
  .action(async (files, flags) => (await import('./cli/render.js')).render(files, flags));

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
