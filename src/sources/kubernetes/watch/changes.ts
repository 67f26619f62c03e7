import type { ObjectRef } from '../../../contract/object-ref.js';
import { clock } from '../../../support/clock.js';
import type { RoleScope } from './role-reach.js';

/** In one namespace. Past this, a change counts as being about all of it. */
const MAX_NAMES = 1000;
const ALL = '*';

/** Where RBAC has changed, and when. */
export class Changes {
  /** By namespace and then by name, either of which may be `*`. */
  private readonly times = new Map<string, Map<string, number>>();

  add(namespace: string | undefined, objects: RoleScope): void {
    const now = clock.now();
    const times = this.times.get(namespace ?? ALL) ?? new Map<string, number>();
    this.times.set(namespace ?? ALL, times);
    for (const name of objects === 'all' || times.size >= MAX_NAMES ? [ALL] : objects) times.set(name, now);
  }

  /** Whether a change since that time may bear on the object. */
  affect({ namespace, name }: ObjectRef, since = 0): boolean {
    return Math.max(this.lastIn(ALL, name), this.lastIn(namespace ?? ALL, name)) >= since;
  }

  forgetBefore(time: number): void {
    for (const [namespace, times] of this.times) {
      for (const [name, at] of times) if (at < time) times.delete(name);
      if (times.size === 0) this.times.delete(namespace);
    }
  }

  /** It runs for every kept decision at each change, so it allocates nothing. */
  private lastIn(namespace: string, name: string): number {
    const times = this.times.get(namespace);
    return Math.max(times?.get(ALL) ?? -Infinity, times?.get(name) ?? -Infinity);
  }
}
