import { offersIn } from '../client/client.js';
import type { VerbSummary } from '../contract/index-document.js';
import { type ClientFlags, connect } from './connect.js';
import { printTable } from './terminal.js';

export async function describe(
  target: string,
  flags: ClientFlags & { output: 'table' | 'json' },
): Promise<void> {
  const { client, ref } = connect(target, flags);
  const index = await client.describe(ref);
  if (flags.output === 'json') {
    console.log(JSON.stringify(index, null, 2));
    return;
  }
  const { lastActivity = 'none that this replica knows of', idleDeadline, reason } = index.activity;
  const facts = {
    'Name:': index.name,
    'Namespace:': index.namespace,
    'Template:': index.template,
    'Last activity:': lastActivity,
    'Idle deadline:': idleDeadline,
    'Not recorded:': reason,
  };
  printTable(Object.entries(facts).flatMap(([label, value]) => (value ? [[label, value]] : [])));
  console.log();
  const rows = offersIn(index).map(({ component = '-', verb, summary }) => [
    component,
    verb,
    summary.methods.join(','),
    flagsOf(summary),
  ]);
  printTable([['COMPONENT', 'VERB', 'METHODS', 'FLAGS'], ...rows]);
}

function flagsOf({ methods: _methods, ...flags }: VerbSummary): string {
  const set = Object.entries(flags).filter(([, value]) => value);
  return set.map(([name, value]) => (value === true ? name : `${name}=${value}`)).join(',');
}
