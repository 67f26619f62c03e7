import { basename } from 'node:path';
import { Command, Option } from 'commander';
import { oneLine } from './terminal.js';

// The program, and the flags that its commands share.

const programName = basename(process.argv[1] ?? '') === 'kubectl-sluice' ? 'kubectl sluice' : 'sluice';

export const program = new Command(programName)
  .description('Reach Kubernetes workloads with only your own token.')
  .enablePositionalOptions()
  .configureOutput({ outputError: (message, write) => write(`${oneLine(message)}\n`) });

export function command(usage: string, description: string, ...examples: string[]): Command {
  const lines = examples.map((example) => `  ${programName} ${example}`);
  return program
    .command(usage)
    .description(description)
    .addHelpText('after', `\nExamples:\n${lines.join('\n')}`);
}

export function connectedCommand(...help: Parameters<typeof command>): Command {
  return command(...help)
    .optionsGroup('Connection:')
    .addOption(
      new Option('--server <url>', 'the gateway; without it, the kubeconfig is used').env('SLUICE_SERVER'),
    )
    .addOption(new Option('--token <token>', 'your bearer token').env('SLUICE_TOKEN'))
    .addOption(new Option('--workspace <id>', 'the workspace').env('SLUICE_WORKSPACE'))
    .option('--certificate-authority <file>', 'the CA of --server')
    .option('--tls-server-name <name>', 'the name that the certificate of --server has')
    .option('--kubeconfig <file>', 'the kubeconfig')
    .option('--context <name>', "the kubeconfig's context")
    .addOption(
      new Option('--route <route>', 'with a kubeconfig; default: direct, if it works').choices([
        'direct',
        'apiserver',
      ]),
    )
    .hook('preAction', (action) => {
      const { server, kubeconfig, context } = action.opts();
      const isVariable = (key: string): boolean => action.getOptionValueSource(key) === 'env';
      if (!server || !isVariable('server') || !(kubeconfig || context)) return;
      // A flag beats a variable. The token and the workspace in the variables belong to the server there.
      for (const key of ['server', 'token', 'workspace'].filter(isVariable))
        action.setOptionValue(key, undefined);
    })
    .optionsGroup('Options:');
}

export function instanceCommand(...help: Parameters<typeof command>): Command {
  return connectedCommand(...help)
    .argument('<name>', 'NAME, or RESOURCE/NAME if several kinds have that name')
    .option('-n, --namespace <namespace>', "its namespace; default: the context's");
}

export const replicaOption = new Option('--replica <id>', 'one of the replicas or Pods that describe lists');
export const outputOption = new Option('-o, --output <format>').choices(['table', 'json']).default('table');

export function verbCommand(...help: Parameters<typeof command>): Command {
  return instanceCommand(...help)
    .addOption(replicaOption)
    .option('-c, --component <name>', 'needed if several offer the verb');
}

export function containerCommand(...help: Parameters<typeof command>): Command {
  return instanceCommand(...help)
    .addOption(replicaOption)
    .option('-c, --component <name>', 'a component that offers the verb, or else a container')
    .addOption(
      new Option('--container <name>', 'a container, whatever the components are').conflicts('component'),
    );
}
