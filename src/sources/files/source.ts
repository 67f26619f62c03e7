import type { Logger } from 'pino';
import type { Config } from '../../config/config.js';
import type { FilesSettings } from '../../config/schema.js';
import { messageOf } from '../../contract/refusal.js';
import { clock } from '../../support/clock.js';
import type { Source } from '../source.js';
import { FilesAuthorizer } from './authorizer.js';
import { FilesCollection } from './collection.js';
import { isTransient } from './file-cache.js';
import { FilesStore } from './store.js';

const MIN_POLL_MS = 50;

/** Manifests in a directory and users in the config, for a host with no cluster. */
export async function openFilesSource(
  { directory, users }: FilesSettings,
  { catalog, cacheSeconds }: Config,
  log: Logger,
): Promise<Source> {
  const store = new FilesStore(directory, catalog);
  const authorizer = new FilesAuthorizer(users, store);
  await authorizer.reload((error) => {
    throw error;
  });
  await store.reload();

  const report = (message: string) => (error: unknown) =>
    isTransient(error)
      ? log.warn({ error: messageOf(error) }, 'the gateway cannot read files just now; it will try again')
      : log.error({ error: messageOf(error) }, message);
  const lockedOut = report('a token file is unusable; its user is locked out');
  let isClosed = false;
  const poll = async (): Promise<void> => {
    // Apart, so that a broken manifest cannot keep a withdrawn token alive.
    await authorizer.reload(lockedOut).catch(lockedOut);
    await store.reload().catch(report('a manifest is broken; keeping the last good state'));
    if (!isClosed) timer.refresh();
  };
  const timer = clock.setTimeout(poll, Math.max(cacheSeconds * 500, MIN_POLL_MS));

  return {
    authorizer,
    store,
    collection: (ref) => new FilesCollection(store.history, ref),
    // The operator's files are never written; the gateway's own memory of activity is all there is.
    async annotate() {},
    async close() {
      isClosed = true;
      clock.clear(timer);
    },
  };
}
