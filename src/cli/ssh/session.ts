import type { ServerChannel, Session, SFTPWrapper } from 'ssh2';
import { SshCommand } from './command.js';
import { isMangled, type Link } from './link.js';
import type { Terminal } from './scripts.js';
import { SftpServer } from './sftp/server.js';
import type { Workload } from './workload.js';

const MAX_VARIABLES = 128;

/** A channel of the type `session`: what ssh asks for first, and then one shell, command or SFTP. */
export class SshSession {
  private readonly variables = new Map<string, string>();
  private terminal: Terminal | undefined;
  private command: SshCommand | undefined;
  private readonly closing = new AbortController();
  private readonly signal = this.closing.signal;

  constructor(
    private readonly session: Session,
    private readonly link: Link,
    private readonly workload: Workload,
  ) {}

  /** Until the channel has closed, and nothing of it is left in the workload. */
  async run(): Promise<void> {
    const { session, link, signal } = this;
    const close = (): void => this.closing.abort(new Error('the channel has closed'));
    // ssh2 gives neither `accept` nor `reject` for a request that wants no reply.
    const refuse = (what: string) => (_accept: unknown, reject?: () => void) => {
      link.tell(`${what} is not offered`);
      reject?.();
    };
    link.signal.addEventListener('abort', close, { signal });
    await new Promise<void>((resolve) => {
      let isStarted = false;
      const start = <Channel>(
        channel: Channel | undefined,
        serve: (channel: Channel) => Promise<void>,
      ): void => {
        if (!channel) return;
        isStarted = true;
        resolve(serve(channel));
      };
      signal.addEventListener('abort', () => isStarted || resolve());
      session
        .on('env', (accept, reject, { key, val }) => (this.setVariable(key, val) ? accept : reject)?.())
        .on('pty', (accept, _reject, { term, cols, rows }) => {
          this.terminal = { columns: cols || 80, rows: rows || 24 };
          if (term) this.variables.set('TERM', term);
          accept?.();
        })
        .on('window-change', (_accept, _reject, { cols, rows }) => this.command?.resize(cols, rows))
        .on('signal', (accept, _reject, { name }) => {
          this.command?.kill(name);
          accept?.();
        })
        .on('x11', refuse('X11 forwarding'))
        .on('auth-agent', refuse('agent forwarding'))
        .on('subsystem', refuse('a subsystem other than sftp'))
        .on('shell', (accept) => start(accept(), (channel) => this.runCommand(channel, undefined)))
        .on('exec', (accept, _reject, { command }) =>
          start(accept(), (channel) => this.runCommand(channel, command)),
        )
        .on('sftp', (accept) => start(accept(), (sftp) => this.runSftp(sftp)))
        .on('close', close);
    }).finally(close);
  }

  /** ssh can take no more of the output of the channel with this number. */
  endOutputOf(id: number): void {
    if (this.command?.channelId === id) this.command.endOutput();
  }

  private setVariable(name: string, value: string): boolean {
    const isTaken =
      /^[A-Za-z_]\w*$/.test(name) &&
      !value.includes('\0') &&
      !isMangled(value) &&
      this.variables.size < MAX_VARIABLES;
    if (isTaken) this.variables.set(name, value);
    else
      this.link.tell(
        `the variable "${name}" is not set: a command takes ${MAX_VARIABLES}, in UTF-8 and with names that a shell allows`,
      );
    return isTaken;
  }

  private runCommand(channel: ServerChannel, line: string | undefined): Promise<void> {
    const { link, workload, terminal, variables, signal } = this;
    this.command = new SshCommand(channel, { line, terminal, variables }, link, workload);
    return this.command.run(signal);
  }

  private runSftp(sftp: SFTPWrapper): Promise<void> {
    return new SftpServer(sftp, this.link, this.workload).run(this.signal);
  }
}
