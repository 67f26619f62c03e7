import type { Config } from '../../config/config.js';
import type { Feature } from '../../core/feature.js';
import { forCallersWithNoToken } from '../../core/rights.js';
import { SealingKeys } from './keys.js';
import { publicAddressOf } from './public-address.js';
import { TokenRequests } from './requests.js';
import { namespaceOf, Revocations, revocationRights } from './revocations/revocations.js';
import { conflicts, settings } from './settings.js';
import { Tokens } from './tokens.js';

export { SealingKeys } from './keys.js';
export { publicAddressOf } from './public-address.js';
export type { Revocable } from './revocations/revocation-list.js';
export { type Issued, Revocations, revocationRights } from './revocations/revocations.js';
export { expiredToken } from './tokens.js';

/** Short tokens that stand for their maker, within a scope. Previews seal and revoke with the same parts. */
export const tokens: Feature<typeof settings> = {
  settings,
  conflicts,
  resolvePaths(config, resolve) {
    if (config.tokens?.keyFiles) config.tokens.keyFiles = config.tokens.keyFiles.map((file) => resolve(file));
    if (config.publicCaFile) config.publicCaFile = resolve(config.publicCaFile);
  },
  warnings: (config) => (config.tokens?.keyFiles ? revocationWarnings(config) : []),
  *rights({ config }) {
    if (!config.tokens?.keyFiles) return;
    // Aggregation needs all of these already.
    if (!config.aggregation) yield* forCallersWithNoToken(config, ['get', 'list', 'watch'], 'tokens');
    yield* revocationRights(config);
  },
  preflight: (config) => {
    const { keyFiles } = config.tokens ?? {};
    return (
      keyFiles && {
        run: () => Promise.all([SealingKeys.load('token', keyFiles), publicAddressOf(config)]),
        success: "the tokens' keys can be used",
        fix: 'put 32 random bytes or more in each of tokens.keyFiles, and a certificate in any publicCaFile',
      }
    );
  },

  async start(core) {
    const { keyFiles } = core.config.tokens ?? {};
    if (!keyFiles) return undefined;
    const [keys] = await Promise.all([SealingKeys.load('token', keyFiles), publicAddressOf(core.config)]);
    const revocations = Revocations.of(core, keys);
    const sealed = new Tokens(keys, revocations);
    keys.follow(core.log);
    return {
      entries: [new TokenRequests(core, sealed, revocations)],
      openToken: (bearer) => sealed.open(bearer),
      close: () => keys.close(),
    };
  },
};

function revocationWarnings(config: Config): string[] {
  if (config.files || namespaceOf(config)) return [];
  return ['tokens.namespace is not set, so only this process knows what is revoked, until it ends'];
}
