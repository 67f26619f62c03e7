import { RestClient } from '../client/rest-client.js';
import { listAt, textAt } from '../contract/dot-path.js';
import { TABLE_TYPE } from '../protocol/pod-view.js';
import { type ClientFlags, clientOptions, resourceNamed } from './connect.js';
import { printTable } from './terminal.js';

const PAGE_SIZE = 500;

/** The Pod view's table. */
export async function list(
  typed: string | undefined,
  flags: ClientFlags & { readonly allNamespaces?: boolean },
): Promise<void> {
  const resource = resourceNamed(typed);
  const gateway = new RestClient(clientOptions(flags));
  const isAll = flags.allNamespaces || resource === 'instances';
  const chosen = flags.namespace ?? (isAll ? undefined : await gateway.defaultNamespace());
  const scope = chosen ? `/namespaces/${encodeURIComponent(chosen)}` : '';
  const showsNamespace = !chosen && resource !== 'instances';
  const row = (namespace: string, cells: readonly unknown[]): string[] =>
    (showsNamespace ? [namespace, ...cells] : cells).map(String);

  const rows: string[][] = [];
  let columns: unknown[] = [];
  let table: unknown;
  do {
    const query = new URLSearchParams({
      limit: `${PAGE_SIZE}`,
      continue: textAt(table, 'metadata.continue') ?? '',
    });
    const path = `proxy/api/v1${scope}/pods?${query}`;
    table = await gateway.json({ resource: 'podviews', name: resource }, path, {
      headers: { Accept: TABLE_TYPE },
    });
    // Only a page with an object that has `idle` has its columns.
    const named = listAt(table, 'columnDefinitions').map((column) => textAt(column, 'name')?.toUpperCase());
    if (named.length > columns.length) columns = named;
    for (const each of listAt(table, 'rows'))
      rows.push(row(textAt(each, 'object.metadata.namespace') ?? '', listAt(each, 'cells')));
  } while (textAt(table, 'metadata.continue'));

  if (rows.length > 0) printTable([row('NAMESPACE', columns), ...rows]);
  else process.stderr.write(`No ${resource} found.\n`);
}
