import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Logger } from 'pino';
import { readKernelBuffers } from '../../http/kernel-buffers.js';
import { clock } from '../../support/clock.js';

const CHECK_MS = 200;
/** Of the memory limit. The rest is for the process, and for what arrives between two checks. */
const SOCKETS_SHARE = 1 / 3;
/** Of that. Answers that have been handed whole to the kernel may keep so much, though they have no call any more. */
const ENDED_SHARE = 1 / 4;
/** Of the memory limit. Past this, the process has left sockets less than their share. */
const FULL = 0.85;

export interface Cgroup {
  readonly limitBytes: number;
  usage(): { readonly socketBytes: number; readonly processBytes: number };
}

/** The cgroup of this process, if it has a memory limit. Only version 2 charges sockets to that. */
export function limitedCgroup(): Cgroup | undefined {
  try {
    const path = /^0::(.*)/m.exec(readFileSync('/proc/self/cgroup', 'latin1'))?.[1] ?? '';
    const read = (name: string): string => readFileSync(join('/sys/fs/cgroup', path, name), 'latin1');
    const limitBytes = Number(read('memory.max'));
    const usage: Cgroup['usage'] = () => {
      const stat = read('memory.stat');
      const [socketBytes, processBytes] = [/^sock (\d+)/m, /^anon (\d+)/m].map((line) =>
        Number(line.exec(stat)?.[1]),
      );
      return { socketBytes: socketBytes ?? 0, processBytes: processBytes ?? 0 };
    };
    return limitBytes > 0 ? { limitBytes, usage } : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Linux keeps megabytes for a socket whose reader is slow, and kills the container when they fill its limit.
 * So while sockets hold more than their share, those bytes count against the buffer budget, which cuts calls.
 */
export class SocketMemory {
  private readonly timer: NodeJS.Timeout;
  private isChecking = false;

  constructor(
    private readonly cgroup: Cgroup,
    private readonly log: Logger,
  ) {
    this.timer = clock.setInterval(() => void this.check(), CHECK_MS).unref();
  }

  close(): void {
    clock.clear(this.timer);
  }

  async check(): Promise<void> {
    if (this.isChecking) return;
    this.isChecking = true;
    try {
      const { limitBytes } = this.cgroup;
      const { socketBytes, processBytes } = this.cgroup.usage();
      const share = limitBytes * SOCKETS_SHARE;
      const isShort = socketBytes > share || socketBytes + processBytes > limitBytes * FULL;
      if (isShort) await charge(share * ENDED_SHARE);
    } catch (error) {
      // The next check may have the file descriptor that this one lacked.
      this.log.debug({ err: error }, "cannot read the sockets' memory");
    }
    this.isChecking = false;
  }
}

async function charge(maxEndedBytes: number): Promise<void> {
  const held = await readKernelBuffers();
  let endedBytes = 0;
  // All are marked first, since charging one call may cut another.
  for (const { connection } of held) connection.resetsOnDestroy = connection.meter !== undefined;
  const charged = held.map(({ connection, bytes }) => {
    const { meter } = connection;
    meter?.onBuffered(bytes);
    if (!meter) endedBytes += bytes;
    if (!meter && endedBytes > maxEndedBytes) connection.reset();
    return { meter, bytes };
  });
  // Nothing tells when the kernel has sent them, so they count only for this moment.
  for (const { meter, bytes } of charged) meter?.onBuffered(-bytes);
}
