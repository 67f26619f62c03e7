import type { Feature } from '../../core/feature.js';
import { clock } from '../../support/clock.js';
import { blockSettings, followBlockFile, loadBlockFile } from './block-list.js';
import { BlockedCallers } from './blocked-callers.js';
import { BlockedObjects, checkNotBlocked } from './blocked-objects.js';
import { Memberships } from './memberships.js';
import { UnattendedWork } from './unattended-work.js';

const SWEEP_MS = 250;

const settings = { block: blockSettings.optional().describe('Who may not call at all.') };

/** Refuses blocked callers and objects, and ends what they have open. An annotation blocks with no setting. */
export const blocking: Feature<typeof settings> = {
  settings,
  resolvePaths({ block }, resolve) {
    if (block) block.file = resolve(block.file);
  },
  preflight: ({ block }) =>
    block && {
      run: () => loadBlockFile(block),
      success: 'the block list can be read',
      fix: 'correct that file. No replica can start until then',
    },

  async start(core) {
    const { config, source, limiter, identities, rechecker, openCalls, backgroundWork, log } = core;
    const file = config.block && (await loadBlockFile(config.block));
    if (file) followBlockFile(file, log);
    const isKcp = config.kubernetes?.kcp === true;
    const memberships = new Memberships(source.authorizer, limiter, config.decisionMs, isKcp);
    const recheckMs = config.recheckSeconds * 1000;
    const callers = file && new BlockedCallers(file, memberships, identities, recheckMs);
    const objects = new BlockedObjects(rechecker, source.store);
    const unattended = new UnattendedWork(core);
    const sweep = (): void => {
      const calls = openCalls.all().filter((call) => call.isOpen && !call.entry.isForApiServer);
      const open = [...calls, ...backgroundWork()];
      callers?.sweep(open);
      objects.sweep(open);
      if (file) unattended.sweep(file.value);
    };
    const timer = clock.setInterval(sweep, SWEEP_MS).unref();
    return {
      admit:
        callers &&
        ((call, caller) => (call.entry.isForApiServer ? undefined : callers.admit(caller, call.workspace))),
      checkObject: checkNotBlocked,
      close() {
        clock.clear(timer);
        file?.close();
        unattended.close();
        objects.sweep([]);
      },
    };
  },
};
