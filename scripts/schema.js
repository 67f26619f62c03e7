// `npm run schema`
import { writeFileSync } from 'node:fs';
import { stringify } from 'yaml';
import { generated } from './generated.js';

for (const [path, value] of Object.entries(generated)) {
  const text = path.endsWith('.yaml')
    ? `# Written by "npm run schema", with the version in package.json.\n${stringify(value)}`
    : `${JSON.stringify(value, null, 2)}\n`;
  writeFileSync(new URL(`../${path}`, import.meta.url), text);
}
