import type { Call } from './call.js';

/** An open call, or what goes on after its call. */
export type Work = Pick<
  Call,
  'caller' | 'request' | 'workspace' | 'instance' | 'startedAt' | 'hasNoDeadline' | 'fail'
>;

/** Work that has outlived its call, as the admin port lists it. */
export interface BackgroundWork extends Work {
  readonly record: {
    readonly user: Promise<string | undefined>;
    readonly fields: { readonly instance: string | undefined };
  };
}
