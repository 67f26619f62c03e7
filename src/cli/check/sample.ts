import { type Config, watchedNamespaces } from '../../config/config.js';
import { pagesOf } from '../../contract/collection.js';
import type { Contract } from '../../contract/contract.js';
import { field, type Manifest, textAt, walk } from '../../contract/dot-path.js';
import { labelSelectorOf } from '../../contract/labels.js';
import { isObjectName } from '../../contract/names.js';
import { contractNamed, type Kind, objectRefOf } from '../../contract/object-ref.js';
import { detailOf, messageOf } from '../../contract/refusal.js';
import type { Described } from '../../core/decision/checks.js';
import { FEATURES } from '../../gateway/config.js';
import type { Source } from '../../sources/source.js';
import { refsOf } from '../render-routes.js';
import { reportOn } from './report.js';

const OBJECTS_PER_KIND = 100;
const MAX_TEMPLATES = 1000;

/** Some of what the gateway serves. */
export interface Sample {
  readonly templates: readonly Contract[];
  readonly objects: readonly Described[];
  /** Why some objects could not be looked at. */
  readonly obstacle: string | undefined;
}

type Reader = Pick<Source, 'store' | 'collection'>;

const { warn, skip } = reportOn('template');

/** Reads as the gateway, which need not have the right to list. If it may not list a kind everywhere, that is read in `listed`. */
export async function takeSample(
  config: Config,
  source: Reader,
  listed: readonly string[] | undefined,
): Promise<Sample> {
  const isKcp = config.kubernetes?.kcp;
  let obstacle = isKcp ? "on kcp the gateway cannot list tenants' objects" : undefined;
  const found: Omit<Described, 'contract'>[] = [];
  for (const kind of isKcp ? [] : config.catalog.kinds.values()) {
    const scopes = (await scopesOf(kind, config, source, listed))?.slice(0, OBJECTS_PER_KIND) ?? [undefined];
    const limit = Math.ceil(OBJECTS_PER_KIND / scopes.length);
    for (const scope of scopes) {
      const objects = await list(source, kind, scope, limit).catch((error: unknown) => {
        obstacle ??= `${kind.resource} cannot be listed: ${detailOf(error)}`;
        return [];
      });
      for (const object of objects) {
        const namespace = kind.namespaced ? textAt(object, 'metadata.namespace') : undefined;
        const refs = refsOf(kind, namespace, nameOf(object), object, config).slice(0, limit);
        found.push(...refs.map((ref) => ({ ref, object })));
      }
    }
  }

  const inUse = found.flatMap(({ ref, object }) =>
    ref.kind.contract ? [] : [walk(object, 'spec.template')],
  );
  const templates = await readTemplates(config, source, new Set(inUse.filter(isObjectName)));
  const objects = found.flatMap(({ ref, object }) => {
    const contract =
      ref.kind.contract ?? templates.find(({ template }) => template === walk(object, 'spec.template'));
    return contract ? [{ ref, object, contract }] : [];
  });
  return { templates, objects, obstacle };
}

async function scopesOf(
  kind: Kind,
  config: Config,
  source: Reader,
  listed: readonly string[] | undefined,
): Promise<readonly string[] | undefined> {
  if (!kind.namespaced || !listed) return undefined;
  return (
    watchedNamespaces(config) ??
    list(source, kind, undefined, 1).then(
      () => undefined,
      () => listed,
    )
  );
}

async function readTemplates(
  config: Config,
  source: Reader,
  inUse: ReadonlySet<string>,
): Promise<Contract[]> {
  const { kind } = config.catalog.templates ?? {};
  if (!kind) return [];
  // Files need no right, so there only the Templates in use matter.
  const listed = config.files
    ? []
    : await list(source, kind, undefined, MAX_TEMPLATES).catch(() => undefined);
  if (!listed) skip('Templates cannot be listed, so only those of the Instances that were found are checked');
  const manifests = new Map(listed?.map((template) => [nameOf(template), template]));
  for (const name of inUse) {
    // A missing right has a line of its own.
    const template = manifests.get(name) ?? (await source.store.template(name).catch(() => undefined));
    if (template) manifests.set(name, template);
  }

  const contracts: Contract[] = [];
  for (const [name, template] of manifests) {
    if (
      !walk(template, 'spec.dataPlane') &&
      !field(walk(template, 'metadata.annotations'), 'sluice.dev/pods')
    )
      continue;
    try {
      const contract = contractNamed(name, template, config.catalog);
      contracts.push(contract);
      for (const { problem } of FEATURES.flatMap((each) => each.explain?.(contract, config) ?? []))
        if (problem) warn(`${contract.owner}: ${problem}`, 'correct the annotation');
    } catch (error) {
      warn(messageOf(error), 'correct it. "sluice render" checks it offline');
    }
  }
  return contracts;
}

async function list(
  source: Reader,
  kind: Kind,
  namespace: string | undefined,
  max: number,
): Promise<Manifest[]> {
  const labelSelector = labelSelectorOf(kind.selector);
  // No workspace is named, so on kcp it is the kubeconfig's own.
  const collection = source.collection(objectRefOf(kind, '', namespace, ''), undefined);
  const objects: Manifest[] = [];
  for await (const { items } of pagesOf(collection, { limit: max, labelSelector })) {
    objects.push(...items);
    if (objects.length >= max) break;
  }
  return objects.slice(0, max);
}

function nameOf(object: Manifest): string {
  return textAt(object, 'metadata.name') ?? '';
}
