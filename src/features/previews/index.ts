import type { Feature } from '../../core/feature.js';
import { forCallersWithNoToken } from '../../core/rights.js';
import { Revocations, revocationRights, SealingKeys } from '../tokens/index.js';
import { previewEntry } from './entry.js';
import { linkEntry } from './link-entry.js';
import { Previews } from './previews.js';
import { previewableVerbs } from './rules.js';
import { kindSettings, previewConflicts, previewsSchema } from './settings.js';

const settings = {
  previews: previewsSchema.optional().describe('Lets a browser open an app, on an origin of its own.'),
};

/** Apps in a browser, each on an origin of its own. */
export const previews: Feature<typeof settings, typeof kindSettings> = {
  settings,
  kindSettings,
  kindConflicts: previewConflicts,
  resolvePaths({ previews }, resolve) {
    if (previews) previews.keyFiles = previews.keyFiles.map((file) => resolve(file));
  },
  *rights({ config }) {
    if (!config.previews) return;
    // Aggregation needs all of these already.
    if (!config.aggregation) yield* forCallersWithNoToken(config, ['get'], 'previews');
    yield* revocationRights(config);
  },
  preflight: ({ previews }) =>
    previews && {
      run: () => SealingKeys.load('preview', previews.keyFiles),
      success: "the previews' keys can be used",
      fix: 'put 32 random bytes or more in each of previews.keyFiles',
    },

  async start(core) {
    const { previews: settings } = core.config;
    if (!settings) return undefined;
    const keys = await SealingKeys.load('preview', settings.keyFiles);
    const previews = new Previews(settings, keys, Revocations.of(core, keys), core.planner.transport);
    keys.follow(core.log);
    return {
      entries: [previewEntry(core, previews), linkEntry(core, previews)],
      describe(index, { ref, contract }) {
        for (const address of previewableVerbs(contract)) {
          const owner = address.component === undefined ? index : index.components[address.component];
          const summary = owner?.verbs[address.verb];
          if (summary) summary.previewOrigin = previews.origins.of(ref, address);
        }
      },
      close: () => keys.close(),
    };
  },
};
