import { z } from 'zod';
import { count, seconds, section } from '../../config/fields.js';
import type { Settings } from '../../config/schema.js';
import { field } from '../../contract/dot-path.js';

export const settings = {
  exec: section({
    interactive: section({
      maxSeconds: seconds(14_400, 'The longest that a session or a detached command lasts.'),
      idleSeconds: seconds(1800, 'The longest that it lasts with no data either way.'),
      maxBytes: count(2 ** 32, 'The most that it carries, both ways together.'),
    }).prefault({}),
    networkPhaseTemplates: z
      .array(z.string())
      .default(['universal-coding-sandbox'])
      .describe('Templates whose instances take commands only once status.farosNetworkPhase is "runtime".'),
  }).prefault({}),
};

export type ExecSettings = z.output<typeof settings.exec>;

export function execSettingsIn(all: Settings): ExecSettings {
  return settings.exec.parse(field(all, 'exec'));
}
