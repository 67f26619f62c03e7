import type { Contract } from '../../contract/contract.js';
import type { Kind } from '../../contract/object-ref.js';
import {
  type Install,
  inRuntime,
  need,
  objectsOf,
  READ,
  type Right,
  templatesOf,
} from '../../core/rights.js';
import { ownersBelow } from './find.js';

export function* podRights(install: Install): Iterable<Right> {
  const { config, templates } = install;
  for (const kind of config.catalog.kinds.values()) {
    const contracts = (kind.contract ? [kind.contract] : templates).filter(({ pods }) => pods);
    for (const contract of contracts) yield* inRuntimeNamespaces(kind, contract, install);
    // The Pod view finds the objects that a caller may get, who need have no right to list them.
    if (contracts.length === 0 || config.kubernetes?.kcp) continue;
    yield need(config.watches ? READ : ['list'], objectsOf(kind, config), 'pods');
    for (const place of kind.contract ? [] : templatesOf(config)) yield need(['list'], place, 'pods');
  }
}

function* inRuntimeNamespaces(kind: Kind, contract: Contract, install: Install): Iterable<Right> {
  const on = (verbs: string[], resource: string, group = ''): Right =>
    need(verbs, inRuntime(group, resource, install.runtimeNamespaces), 'pods');
  const has = (verb: string): boolean => contract.pods?.verbs.has(verb) === true;
  const follow = install.config.watches ? ['list', 'watch'] : ['list'];
  yield on(['get', ...follow], 'pods');
  yield on(['list'], 'events');
  for (const { resource } of ownersBelow(kind, contract)) yield on(follow, resource.resource, resource.group);
  if (has('log')) yield on(['get'], 'pods/log');
  // A WebSocket is a GET, for which newer API servers also want `create`.
  if (has('exec')) yield on(['get', 'create'], 'pods/exec');
  if (has('exec') && has('portforward')) yield on(['get', 'create'], 'pods/portforward');
}
