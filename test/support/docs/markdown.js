import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../processes.js';

const pagesUnder = (folder) =>
  readdirSync(join(ROOT, folder), { recursive: true })
    .filter((name) => name.endsWith('.md'))
    .map((name) => join(folder, name));

/** Every page, as a path from the root. */
export const PAGES = ['README.md', 'SECURITY.md', ...pagesUnder('docs'), ...pagesUnder('config/examples')];

/** A page's text without its code blocks. */
export const proseOf = (page) =>
  readFileSync(join(ROOT, page), 'utf8').replace(/^( *)```[\s\S]*?^\1```$/gm, '');

export const linksIn = (text) => [...text.matchAll(/\]\(([^)\s]+)\)/g)].map(([, target]) => target);

/** The anchors that GitHub gives to headings. */
export const anchorsIn = (text) =>
  [...text.matchAll(/^#+ (.+)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );

const cellsIn = (line) =>
  line
    .trim()
    .split(/(?<!\\)\|/)
    .slice(1, -1)
    .map((cell) => cell.trim());

export const tablesIn = (text) =>
  (text.match(/(?:^ *\|.*\n)+/gm) ?? []).map((table) => {
    const [headings, , ...rows] = table.trimEnd().split('\n').map(cellsIn);
    return { headings, rows };
  });
