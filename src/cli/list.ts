import { isOutOfScope, type SluiceError } from '../client/errors.js';
import { RestClient } from '../client/rest-client.js';
import { listAt, textAt } from '../contract/dot-path.js';
import { messageOf } from '../contract/refusal.js';
import { ALL_KINDS, TABLE_TYPE } from '../protocol/pod-view.js';
import { type ClientFlags, clientOptions } from './connect.js';
import {
  INSTANCES,
  isDenial,
  isUnavailable,
  kindNamed,
  type PodKind,
  podKinds,
  readView,
  resourceNamed,
  type ServedKind,
  servedKinds,
} from './kinds.js';
import { printError, printTable, printWarning } from './terminal.js';

const PAGE_SIZE = 500;
const PODS = /^(?:po|pods?)$/;

/** Where in the Pod view a table is. */
interface Listing {
  readonly resource: string;
  readonly view: string;
  readonly path: string;
  readonly showsNamespace: boolean;
}

/** Its headings, and then its rows. */
type Table = string[][];

/** The Pod view's table of one kind, or of each. */
export async function list(
  typed: string | undefined,
  flags: ClientFlags & { readonly allNamespaces?: boolean },
): Promise<void> {
  const gateway = new RestClient(clientOptions(flags));
  const name = resourceNamed(typed);
  const kinds = typed && name === INSTANCES ? [] : await servedKinds(gateway);
  const hasOthers = kinds.some(({ resource }) => resource !== INSTANCES);
  const withPods = hasOthers ? await podKinds(gateway) : [];
  const namespace = flags.namespace ?? (flags.allNamespaces ? undefined : await gateway.defaultNamespace());
  const listingOf = (kind: ServedKind): Listing => listingOfKind(kind, withPods, namespace);
  if (!typed && hasOthers) return listEach(gateway, kinds.map(listingOf), namespace);

  let listing: Listing;
  if (withPods.length > 0 && PODS.test(name))
    listing = { ...listingOf({ resource: 'pods', namespaced: true }), view: ALL_KINDS };
  else if (kinds.length > 0) listing = listingOf(kindNamed(name, kinds, withPods));
  else listing = listingOf({ resource: name, namespaced: name !== INSTANCES });
  const table = await readTable(gateway, listing);
  if (table.length > 1) printTable(table);
  else process.stderr.write(`No ${listing.resource} found.\n`);
}

function listingOfKind(
  { resource }: ServedKind,
  withPods: readonly PodKind[],
  chosen: string | undefined,
): Listing {
  const kind = withPods.find((each) => each.resource === resource);
  const hasNamespace = kind ? kind.namespaced : resource !== INSTANCES;
  const scope = chosen && hasNamespace ? `/namespaces/${encodeURIComponent(chosen)}` : '';
  const path = kind ? `/apis/${kind.groupVersion}${scope}/${resource}` : `/api/v1${scope}/pods`;
  return { resource, view: kind ? ALL_KINDS : resource, path, showsNamespace: hasNamespace && !chosen };
}

/** Kinds with the same columns share a table. Each name is written as other commands take it. */
async function listEach(
  gateway: RestClient,
  listings: readonly Listing[],
  namespace: string | undefined,
): Promise<void> {
  const tables = new Map<string, Table>();
  const denied: string[] = [];
  let hasListed = false;
  const onRefusal = (resource: string, error: SluiceError): void => {
    // The cluster may well have no Instances, and a token for one object is for one kind.
    if (resource === INSTANCES || isOutOfScope(error)) return;
    if (isDenial(error)) denied.push(resource);
    else printWarning(`${resource}: ${error.message}`);
  };
  for (const listing of listings) {
    const { resource } = listing;
    try {
      const prefix = resource === INSTANCES ? '' : `${resource}/`;
      const [headings = [], ...rows] = await readTable(gateway, listing, prefix);
      hasListed = true;
      if (rows.length > 0) tables.set(`${headings}`, (tables.get(`${headings}`) ?? [headings]).concat(rows));
    } catch (error) {
      if (isUnavailable(error)) onRefusal(resource, error);
      else {
        printError(`${resource}: ${messageOf(error)}`);
        process.exitCode = 1;
      }
    }
  }

  for (const [index, table] of [...tables.values()].entries()) {
    if (index > 0) console.log();
    printTable(table);
  }
  if (tables.size > 0) return;
  const where = namespace ? `in namespace "${namespace}"` : 'in all namespaces';
  const cause = denied.length > 0 ? `; you have no right to list ${denied.join(', ')} there` : '';
  if (!hasListed) throw new Error(`nothing could be listed ${where}${cause}`);
  process.stderr.write(`No objects found ${where}${cause}.\n`);
}

async function readTable(
  gateway: RestClient,
  { view, path, showsNamespace }: Listing,
  prefix = '',
): Promise<Table> {
  const row = (namespace: string, cells: readonly unknown[]): string[] =>
    (showsNamespace ? [namespace, ...cells] : cells).map(String);
  const rows: string[][] = [];
  let columns: unknown[] = [];
  let page: unknown;
  do {
    const query = new URLSearchParams({
      limit: `${PAGE_SIZE}`,
      continue: textAt(page, 'metadata.continue') ?? '',
    });
    page = await readView(gateway, view, `${path}?${query}`, { headers: { Accept: TABLE_TYPE } });
    // Only a page with an object that has `idle` has its columns.
    const named = listAt(page, 'columnDefinitions').map((column) => textAt(column, 'name')?.toUpperCase());
    if (named.length > columns.length) columns = named;
    for (const each of listAt(page, 'rows')) {
      const [name, ...cells] = listAt(each, 'cells');
      rows.push(row(textAt(each, 'object.metadata.namespace') ?? '', [`${prefix}${name}`, ...cells]));
    }
  } while (textAt(page, 'metadata.continue'));
  return [row('NAMESPACE', columns), ...rows];
}
