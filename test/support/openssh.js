import { run, runSluice, scratch, start, write } from './processes.js';

/** OpenSSH's programs, with only the config that `sluice ssh-config` prints. `envOf` gives their environment. */
export async function openSsh(envOf, configFlags = []) {
  const { stdout, stderr } = await runSluice(['ssh-config', ...configFlags]);
  if (!stdout) throw new Error(stderr);
  const config = write(scratch(), 'config', stdout);
  const optionsOf = ({ user, ...options } = {}) => ({ env: envOf(user), ...options });
  const runner = (program) => (args, options) => run(program, ['-F', config, ...args], optionsOf(options));
  return {
    config,
    ssh: runner('ssh'),
    scp: runner('scp'),
    /** Runs a batch of commands. */
    sftp: (host, input, options) => runner('sftp')(['-q', '-b', '-', host], { input, ...options }),
    /** Runs a line of sh, in which `$SSH` is ssh with that config. */
    sh: (line, options) =>
      run('sh', ['-c', line], { env: { ...envOf(), SSH: `ssh -F ${config}` }, ...options }),
    start: (program, args, options) => start(program, ['-F', config, ...args], optionsOf(options)),
  };
}
