import { buffer } from 'node:stream/consumers';
import { stringify } from 'yaml';
import { decodeText, parseDocuments, readText } from '../../support/documents.js';
import { printWarning } from '../terminal.js';
import { workloadIn } from './input.js';
import { type InjectOptions, planInjection } from './plan.js';
import { planRemoval } from './remove.js';

type Flags = Partial<InjectOptions> & { readonly remove?: boolean };

export async function inject(file: string, command: string[], flags: Flags): Promise<void> {
  const { image = '', remove } = flags;
  if (!image && !remove) throw new Error("pass --image with Sluice's image, or --remove");
  if (remove && command.length > 0) throw new Error('--remove takes no command');
  const source = file === '-' ? 'stdin' : file;
  const text = file === '-' ? decodeText(await buffer(process.stdin), source) : await readText(file);
  const workload = workloadIn(parseDocuments(text, source), source);
  const plan = remove ? planRemoval(workload) : planInjection(workload, command, { ...flags, image });

  for (const warning of plan.warnings) printWarning(warning);
  // kubectl reads YAML 1.1, where a bare `yes` or `on` is not text.
  const documents = plan.objects.map((object) =>
    stringify(object, { version: '1.1', aliasDuplicateObjects: false }),
  );
  process.stdout.write(plan.instructions.map((line) => `# ${line}\n`).join('') + documents.join('---\n'));
}
