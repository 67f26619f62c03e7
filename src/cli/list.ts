import { readFileSync } from 'node:fs';
import { Transport } from '../client/transport.js';
import { listAt, textAt } from '../contract/dot-path.js';
import { TABLE_TYPE } from '../protocol/pod-view.js';
import { type ClientFlags, resourceNamed } from './connect.js';
import { oneLine, printTable, printWarning } from './terminal.js';

const PAGE_SIZE = 500;

/** The Pod view's table. */
export async function list(
  typed: string | undefined,
  flags: ClientFlags & { readonly allNamespaces?: boolean },
): Promise<void> {
  const resource = resourceNamed(typed);
  const ca = flags.certificateAuthority && readFileSync(flags.certificateAuthority);
  const transport = new Transport({ ...flags, ca, onWarning: (message) => printWarning(oneLine(message)) });
  const isAll = flags.allNamespaces || resource === 'instances';
  const chosen = flags.namespace ?? (isAll ? undefined : await transport.defaultNamespace());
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
    table = await transport.json({ resource: 'podviews', name: resource }, path, {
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
