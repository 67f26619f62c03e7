// A container's log, as containerd writes it and a kubelet reads it. Text is in latin1, so that any bytes survive.
import { EventEmitter, once } from 'node:events';
import { pipeline } from 'node:stream/promises';

/** containerd cuts a longer line into several entries. `tailLines` counts each of them. */
const MAX_ENTRY_BYTES = 16_384;
const NS_PER_MS = 1_000_000n;

let lastTime = 0n;
function nowInNanoseconds() {
  const time = BigInt(Date.now()) * NS_PER_MS + (process.hrtime.bigint() % NS_PER_MS);
  lastTime = time > lastTime ? time : lastTime + 1n;
  return lastTime;
}

const formatTime = (time) =>
  new Date(Number(time / NS_PER_MS)).toISOString().replace('Z', `${String(time).slice(-6)}Z`);

/** The log of one run of a container. */
export class ContainerLog extends EventEmitter {
  entries = [];
  hasEnded = false;

  /** A line is held back until it is whole, or its stream ends. */
  record(stream) {
    let rest = '';
    const addPart = (text) => {
      let start = 0;
      for (; text.length - start > MAX_ENTRY_BYTES; start += MAX_ENTRY_BYTES)
        this.#add(text.slice(start, start + MAX_ENTRY_BYTES));
      return text.slice(start);
    };
    stream.setEncoding('latin1').on('data', (text) => {
      const lines = (rest + text).split(/\r?\n/);
      const unfinished = lines.pop();
      for (const line of lines) this.#add(`${addPart(line)}\n`);
      rest = addPart(unfinished);
    });
    stream.on('end', () => rest && this.#add(rest));
  }

  end() {
    this.hasEnded = true;
    this.emit('change');
  }

  #add(text) {
    this.entries.push({ time: nowInNanoseconds(), text });
    this.emit('change');
  }
}

const WAITING_WORDS = {
  ErrImagePull: "image can't be pulled",
  ImagePullBackOff: 'trying and failing to pull image',
};

/** A container that waits to be restarted has the same log with `previous` as without. */
export async function serveLog(response, query, podName, container) {
  const { name, state, lastState, containerID } = container.status;
  const subject = `container "${name}" in pod "${podName}"`;
  const isPrevious = query.get('previous') === 'true';
  const log = container.logs.get(isPrevious ? lastState.terminated?.containerID : containerID);
  if (!log) {
    const { reason } = state.waiting ?? {};
    const message = isPrevious
      ? `previous terminated ${subject} not found`
      : `${subject} is waiting to start: ${WAITING_WORDS[reason] ?? reason}`;
    return void response.writeHead(400).end(message);
  }
  const cut = new AbortController();
  response.on('close', () => cut.abort()).flushHeaders();
  await pipeline(read(log.setMaxListeners(0), query, cut.signal), response).catch(() => {});
}

async function* read(log, query, signal) {
  const { follow, timestamps, tailLines, sinceTime, sinceSeconds, limitBytes } = Object.fromEntries(query);
  const sinceMs = sinceSeconds ? Date.now() - sinceSeconds * 1000 : Date.parse(sinceTime ?? '1970');
  const since = BigInt(sinceMs) * NS_PER_MS;
  let room = Number(limitBytes ?? Infinity);
  let next = Math.max(0, log.entries.length - Number(tailLines ?? Infinity));
  let isLineStart = true;
  while (room > 0) {
    if (next === log.entries.length) {
      if (follow !== 'true' || log.hasEnded) return;
      await once(log, 'change', { signal });
      continue;
    }
    const { time, text } = log.entries[next++];
    const prefix = timestamps === 'true' && isLineStart ? `${formatTime(time)} ` : '';
    isLineStart = text.endsWith('\n');
    if (time < since) continue;
    const bytes = Buffer.from((prefix + text).slice(0, room), 'latin1');
    room -= bytes.length;
    yield bytes;
  }
}
