import { connectedCommand, containerCommand } from '../program.js';

export function addSshCommands(): void {
  containerCommand(
    'ssh',
    'open a shell in a workload, or run a command, with your own ssh',
    'ssh shop',
    "ssh shop -n team-a -- 'make 2>&1 | tail'",
  )
    .argument('[command...]', "after --: a line for the workload's shell")
    .option('--stdio', "speak SSH on stdin and stdout, as ssh's ProxyCommand")
    .action(async (name, words, flags) =>
      flags.stdio
        ? (await import('./stdio.js')).serveStdio(name, words, flags)
        : (await import('./run-ssh.js')).runSsh(name, words, flags),
    );

  connectedCommand(
    'ssh-config',
    'print the SSH config with which ssh, scp and editors reach NAME.NAMESPACE.sluice',
    'ssh-config --save',
    'ssh-config --context prod --suffix sluice-prod --save',
  )
    .option('--save', 'add it to ~/.ssh/config')
    .option('--suffix <suffix>', 'how the host names end: sluice, or sluice-WORD', 'sluice')
    .action(async (flags) => (await import('./config.js')).sshConfig(flags));
}
