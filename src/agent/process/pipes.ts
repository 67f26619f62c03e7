import { execFileSync } from 'node:child_process';
import { closeSync, constants, mkdtempSync, openSync, rmSync } from 'node:fs';
import { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { clock } from '../../support/clock.js';

const MKFIFO_TIMEOUT_MS = 5000;
/** In a copy of Sluice's image, this has a `mkfifo` for an app's image that lacks one. */
const OWN_PROGRAMS = fileURLToPath(new URL('../../bin', import.meta.url));
/** open(2) on Linux: names a file, and counts as neither a reader nor a writer. */
const O_PATH = 0o10000000;
const RELEASE_MS = 50;
const READ_BUFFER = Buffer.allocUnsafeSlow(64 * 1024);
const { O_NONBLOCK, O_RDONLY, O_WRONLY } = constants;

export const STREAMS = ['stdout', 'stderr'] as const;

export type Stream = (typeof STREAMS)[number];
export type Pipes = Record<Stream, OutputPipe> & { readonly stdin: InputPipe | undefined };

interface OutputPipe {
  readonly reader: Socket;
  /** The file descriptor to give to the child, and then to close. */
  readonly writer: number;
}

interface InputPipe {
  /** The file descriptor to give to the child, and then to close. */
  readonly reader: number;
  readonly writer: Socket;
  close(): void;
}

/**
 * Real pipes for a child, if this image can make them. What Node calls a pipe is a socket,
 * which Linux will not open by a name such as `/dev/stderr`.
 */
export function openPipes(withStdin: boolean): Pipes | undefined {
  // A container with a read-only root can still write to /dev/shm.
  for (const parent of [tmpdir(), '/dev/shm']) {
    try {
      return openPipesIn(parent, withStdin && process.platform === 'linux');
    } catch {}
  }
  return undefined;
}

function openPipesIn(parent: string, withStdin: boolean): Pipes {
  const directory = mkdtempSync(join(parent, 'sluice-pipes-'));
  const opened: number[] = [];
  const open = (name: string, flags: number): number => {
    const fd = openSync(join(directory, name), flags);
    opened.push(fd);
    return fd;
  };
  // The reader first: opening the writer would wait for one.
  const ends = (name: string): [number, number] => [open(name, O_RDONLY | O_NONBLOCK), open(name, O_WRONLY)];
  try {
    // The mode lets a command that changes user reopen its streams. The directory keeps everyone else out.
    execFileSync('mkfifo', ['-m', '666', 'stdin', ...STREAMS], {
      cwd: directory,
      env: { PATH: [OWN_PROGRAMS, process.env.PATH ?? '/usr/bin:/bin'].join(delimiter) },
      stdio: 'ignore',
      timeout: MKFIFO_TIMEOUT_MS,
    });
    const [stdout, stderr] = [ends('stdout'), ends('stderr')];
    const stdin = withStdin ? inputPipe(ends('stdin'), open('stdin', O_PATH)) : undefined;
    return { stdin, stdout: outputPipe(stdout), stderr: outputPipe(stderr) };
  } catch (error) {
    for (const fd of opened) closeSync(fd);
    throw error;
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}

/** All pipes read into one buffer. A new one for each read would be 60 MiB of garbage under a flood of output. */
function outputPipe([fd, writer]: [number, number]): OutputPipe {
  const callback = (length: number): boolean => {
    reader.emit('data', READ_BUFFER.subarray(0, length));
    return true;
  };
  const options = { fd, readable: true, writable: false, onread: { buffer: READ_BUFFER, callback } };
  const reader: Socket = new Socket(options);
  return { reader, writer };
}

/**
 * Opening a FIFO waits for a writer (fifo(7)), so a command that opened `/dev/stdin` after the input's end
 * would hang. From that end on, a writer therefore keeps coming and going.
 */
function inputPipe([reader, fd]: [number, number], handle: number): InputPipe {
  const writer = new Socket({ fd, readable: false, writable: true });
  const timer = clock.setInterval(() => {
    try {
      if (writer.destroyed) closeSync(openSync(`/proc/self/fd/${handle}`, O_WRONLY | O_NONBLOCK));
    } catch {
      // ENXIO: no one has it open.
    }
  }, RELEASE_MS);
  const close = (): void => {
    clock.clear(timer);
    closeSync(handle);
    writer.destroy();
  };
  return { reader, writer: writer.on('finish', () => writer.destroy()), close };
}
