import { generateKeyPairSync } from 'node:crypto';
import type { Socket } from 'node:net';
import ssh2, { type Connection } from 'ssh2';
import { atMost } from '../../support/deadline.js';
import { forward } from './forward.js';
import type { Link } from './link.js';
import { CIPHERS } from './options.js';
import { SshSession } from './session.js';
import type { Workload } from './workload.js';

const MAX_CHANNELS = 256;
/** For the channels to end what they have in the workload, once ssh has left. */
const LEAVE_MS = 5000;
/** ssh says that its stdout has closed only to a server of this name. ssh2 shows that only in its debug lines. */
const IDENT = 'OpenSSH_compatible Sluice';
const END_OF_WRITE = /^\[[\d.]+\] Inbound: CHANNEL_REQUEST \(r:(\d+), eow@openssh\.com\)$/;

/** Serves ssh until it has left, and each channel has ended. */
export async function serve(link: Link, workload: Workload): Promise<void> {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  // ssh may be stopped for as long as its user likes, and its pipes show when it has left.
  ssh2.Server.KEEPALIVE_CLIENT_INTERVAL = 0;
  const channels = new Channels(link, workload);
  const settings: ssh2.ServerConfig = {
    hostKeys: [privateKey.export({ type: 'sec1', format: 'pem' })],
    algorithms: { cipher: [...CIPHERS], compress: ['none'] },
    ident: IDENT,
    debug: (line) => channels.endOutputOf(END_OF_WRITE.exec(line)?.[1]),
  };
  new ssh2.Server(settings, (connection) => channels.serve(connection)).injectSocket(link.socket as Socket);
  link.start();
  await link.closed;
  await atMost(LEAVE_MS, channels.ended());
}

/** Turns each channel that ssh opens into a call, or refuses it. */
class Channels {
  private readonly open = new Set<Promise<void>>();
  private readonly sessions = new Set<SshSession>();

  constructor(
    private readonly link: Link,
    private readonly workload: Workload,
  ) {}

  serve(connection: Connection): void {
    const { link, workload } = this;
    const refuse = (reject: (() => void) | undefined, message: string): void => {
      link.tell(message);
      reject?.();
    };
    const admit = (reject: () => void, run: () => Promise<void>): void => {
      if (this.open.size >= MAX_CHANNELS)
        refuse(reject, `one connection may have ${MAX_CHANNELS} channels open`);
      else this.track(run());
    };
    connection
      // Only ssh has the other end of the pipes. The gateway checks each call.
      .on('authentication', (context) => context.accept())
      .on('session', (accept, reject) =>
        admit(reject, () => this.runSession(new SshSession(accept(), link, workload))),
      )
      .on('tcpip', (accept, reject, to) =>
        admit(reject, () => forward({ accept, reject, to }, link, workload)),
      )
      .on('openssh.streamlocal', (_accept, reject) =>
        refuse(reject, 'a Unix socket cannot be forwarded, only a port'),
      )
      .on('request', (_accept, reject) => refuse(reject, 'remote forwarding (-R) is not offered'))
      .on('error', (error) => {
        link.tell(error);
        link.close();
      });
  }

  endOutputOf(id: string | undefined): void {
    if (id === undefined) return;
    for (const session of this.sessions) session.endOutputOf(Number(id));
  }

  ended(): Promise<unknown> {
    return Promise.all(this.open);
  }

  private async runSession(session: SshSession): Promise<void> {
    this.sessions.add(session);
    await session.run().finally(() => this.sessions.delete(session));
  }

  private track(running: Promise<void>): void {
    const tracked: Promise<void> = running
      .catch((error: unknown) => this.link.tell(error))
      .then(() => void this.open.delete(tracked));
    this.open.add(tracked);
  }
}
