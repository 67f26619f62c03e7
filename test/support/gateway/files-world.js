import { randomBytes } from 'node:crypto';
import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { send } from '../net/http.js';
import { scratch, until, write } from '../processes.js';
import { startClockedGateway, startGateway } from './gateway.js';
import { instance, RULES, template } from './manifests.js';
import { equip } from './world.js';

const CACHE_SECONDS = 0.2;

/**
 * A gateway on the files source, with a user for each entry of `rules`. With a `clock`, it runs in this process,
 * and each change of the manifests moves the clock a little.
 */
export async function startFilesWorld(settings = {}, rules = RULES, clock = undefined) {
  const folder = scratch();
  const tokens = Object.fromEntries(
    Object.keys(rules).map((user) => [user, randomBytes(16).toString('hex')]),
  );
  const users = Object.entries(rules).map(([name, rules]) => ({
    name,
    rules,
    tokenFile: write(folder, `${name}.token`, `${tokens[name]}\n`),
  }));
  const objects = new Map();
  const keyOf = ({ kind, metadata }) => `${kind}/${metadata.namespace}/${metadata.name}`;
  const gateways = [];
  let edition = 0;

  /** Writes the manifests, and waits until every running gateway has them. */
  async function publish() {
    const stamp = instance('edition', 'none', { status: { edition: ++edition } });
    const items = [template(), stamp]
      .filter((object) => !objects.has(keyOf(object)))
      .concat([...objects.values()]);
    renameSync(write(folder, 'manifests/.next', { kind: 'List', items }), join(folder, 'manifests/all.json'));
    for (const { url, child, isStopped } of gateways) {
      if (isStopped || child?.killed) continue;
      const options = {
        token: tokens.owner,
        rejectUnauthorized: false,
        headers: { 'Sluice-Passive': 'true' },
      };
      await until(async () => {
        const { json } = await send(url, world.path('edition', '/status'), options);
        await clock?.advance(CACHE_SECONDS * 1000);
        return json.edition === edition;
      });
    }
  }

  const world = equip({
    folder,
    gateways,
    tokens,
    host: '127.0.0.1',
    namespaceOf: () => 'default-default',
    async addGateway(more, options) {
      const files = { directory: join(folder, 'manifests'), users };
      const all = { files, cacheSeconds: CACHE_SECONDS, ...settings, ...more };
      gateways.push(await (clock ? startClockedGateway(all, clock) : startGateway(all, options)));
      return gateways.at(-1);
    },
    apply(changed) {
      for (const object of changed) objects.set(keyOf(object), object);
      return publish();
    },
    remove(object) {
      objects.delete(keyOf(object));
      return publish();
    },
  });
  await publish();
  world.gateway = await world.addGateway();
  return world;
}
