import type { Resources } from './input.js';
import type { InjectionRecord } from './marks.js';

const MIB = 2 ** 20;
/** For the agent, as it usually runs and while it takes large syncs, and for its copy. */
const NEEDED_MIB = new Map([
  ['memory', { usual: 64, peak: 192 }],
  ['ephemeral-storage', { usual: 160, peak: 160 }],
]);
const QUANTITY = /^\+?([\d.]+(?:[eE][-+]?\d+)?)(?:([KMGTPE])i|([mkMGTPE]))?$/;

type Changes = InjectionRecord['resources'];
type Amounts = Record<string, string | number>;

/** The amounts as they were before an injection, less those that have been set anew since. */
export function restoredResources(resources: Resources, changes: Changes): Resources {
  return mapAmounts(resources, (key, amount) => {
    const change = changes?.[key];
    return change && bytesIn(change.to) === bytesIn(amount) ? change.from : amount;
  });
}

/** A request that equals its limit rises with it, so that the Pod keeps its quality-of-service class. */
export function raisedResources(own: Resources): { resources: Resources; changes: Changes } {
  let changes: Changes;
  const resources = mapAmounts(own, (key, from, name) => {
    const needed = NEEDED_MIB.get(name);
    // A limit of 0 is no limit.
    if (needed === undefined || bytesIn(from) === 0) return from;
    const isAtLimit = bytesIn(from) === bytesIn(own?.limits?.[name] ?? 0);
    const to = `${Math.ceil(bytesIn(from) / MIB) + (isAtLimit ? needed.peak : needed.usual)}Mi`;
    changes = { ...changes, [key]: { from, to } };
    return to;
  });
  return { resources, changes };
}

function mapAmounts(
  resources: Resources,
  map: (key: string, amount: string | number, name: string) => string | number,
): Resources {
  const mapped = (section: 'requests' | 'limits'): Amounts | undefined => {
    const entries = Object.entries(resources?.[section] ?? {});
    if (entries.length === 0) return undefined;
    return Object.fromEntries(
      entries.map(([name, amount]) => [name, map(`${section}.${name}`, amount, name)]),
    );
  };
  const [requests, limits] = [mapped('requests'), mapped('limits')];
  return requests || limits ? { requests, limits } : undefined;
}

function bytesIn(quantity: string | number): number {
  const [, digits, binary, decimal] = QUANTITY.exec(String(quantity)) ?? [];
  const power = (unit = ''): number => (unit === 'm' ? -1 : ' KMGTPE'.indexOf(unit.toUpperCase()));
  const bytes = Number(digits) * 1024 ** power(binary) * 1000 ** power(decimal);
  if (!Number.isFinite(bytes)) throw new Error(`resources: "${quantity}" is not a quantity, such as 64Mi`);
  return bytes;
}
