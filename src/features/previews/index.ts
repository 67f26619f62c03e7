import type { Feature } from '../../core/feature.js';
import { forCallersWithNoToken } from '../../core/rights.js';
import { previewEntry } from './entry.js';
import { PreviewKeys } from './keys.js';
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
  // Aggregation needs all of these already.
  rights: ({ config }) =>
    config.previews && !config.aggregation ? forCallersWithNoToken(config, ['get'], 'previews') : [],
  preflight: ({ previews }) =>
    previews && {
      run: () => PreviewKeys.load(previews.keyFiles),
      success: "the previews' keys can be used",
      fix: 'put 32 random bytes or more in each of previews.keyFiles',
    },

  async start(core) {
    const { previews: settings } = core.config;
    if (!settings) return undefined;
    const keys = await PreviewKeys.load(settings.keyFiles);
    const previews = new Previews(settings, keys, core.planner.transport);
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
