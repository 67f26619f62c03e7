// Loaded into the gateway's process, to answer with what it holds.
import { createHook } from 'node:async_hooks';
import { readdirSync, readlinkSync } from 'node:fs';

// Unlike process.getActiveResourcesInfo(), this also sees timers that are unref'd.
const timers = new Set();
createHook({
  init: (id, type) => type === 'Timeout' && timers.add(id),
  destroy: (id) => timers.delete(id),
}).enable();

function isSocket(descriptor) {
  try {
    return readlinkSync(`/proc/self/fd/${descriptor}`).startsWith('socket:');
  } catch {
    return false;
  }
}

process.on('message', () => {
  globalThis.gc();
  const sockets = readdirSync('/proc/self/fd').filter(isSocket).length;
  process.send({
    sockets,
    timers: timers.size,
    heapMiB: Math.round(process.memoryUsage().heapUsed / 104_858) / 10,
  });
});
