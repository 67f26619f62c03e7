import type { Manifest } from '../contract/dot-path.js';
import type { ObjectRef } from '../contract/object-ref.js';

export const FIELD_MANAGER = 'sluice';

export type PatchResult =
  | { readonly type: 'patched'; readonly object: Manifest }
  /** The object has changed or gone since the patch was made. */
  | { readonly type: 'conflict' }
  /** The object's schema or an admission policy does not allow the result. */
  | { readonly type: 'invalid'; readonly message: string };

/** Changes tenants' objects, with the gateway's own credential. Not being able to is a thrown Outage. */
export interface ObjectWriter {
  /** From the API server itself, for a patch that is conditional on it. */
  read(ref: ObjectRef): Promise<Manifest | undefined>;
  patch(ref: ObjectRef, mergePatch: Manifest): Promise<PatchResult>;
  recordEvent(object: Manifest, reason: string, message: string): Promise<void>;
}
