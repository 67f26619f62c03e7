import { encodeBatch } from '../../../dist/client/sync/batches.js';
import { BATCH_TYPE } from '../../../dist/protocol/sync-format.js';
import { template } from '../gateway/manifests.js';
import { send } from '../net/http.js';
import { scratch, write } from '../processes.js';

/** A Template whose `sync` verb has a manifest. */
export function syncTemplate() {
  const manifest = template('with-manifest');
  manifest.spec.dataPlane.components.main.endpoints.sync.methods = ['GET', 'POST'];
  return manifest;
}

/** A Template whose component also has the agent's `files`. */
export function filesTemplate(name = 'with-files') {
  const manifest = template(name);
  const { endpoints } = manifest.spec.dataPlane.components.main;
  endpoints.sync.methods = ['GET', 'POST'];
  endpoints.files = { ...endpoints.sync, upstreamPath: '/files', methods: ['GET', 'HEAD', 'PUT', 'DELETE'] };
  return manifest;
}

/** Writes `{ path: content }` into a folder, and gives the folder. */
export function tree(files, folder = scratch()) {
  for (const [path, content] of Object.entries(files)) write(folder, path, content);
  return folder;
}

/** Posts `{ path: text }` to an agent as one batch. */
export function postBatch(agent, contents, header) {
  const files = Object.entries(contents).map(([path, text]) => ({
    path,
    size: text.length,
    executable: false,
  }));
  return send(agent.url, '/sync', {
    method: 'POST',
    headers: { ...agent.headers, 'Content-Type': BATCH_TYPE },
    body: encodeBatch(
      { version: 2, files, deletePaths: [], ...header },
      Buffer.from(Object.values(contents).join('')),
    ),
  });
}
