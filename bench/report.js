import { readFileSync, writeFileSync } from 'node:fs';
import { ROOT } from '../test/support/processes.js';
import { hardware } from './machine.js';
import { options, SATURATED } from './rounds.js';

export const whole = (value) => Math.round(value).toLocaleString('en-US');
export const marked = (text, { busy }) => `${text}${busy < SATURATED ? '\\*' : ''}`;
export const fine = (value) => (Number.isNaN(value) ? 'none' : value.toFixed(2));

/** A Markdown table. `columns` maps each heading to a function of a row. */
export function table(title, rows, columns, note) {
  const line = (cells) => `| ${cells.join(' | ')} |`;
  const headings = Object.keys(columns);
  const body = rows.map((row) => line([row.name, ...Object.values(columns).map((cell) => cell(row))]));
  const lines = [
    `### ${title}`,
    '',
    line(['Measured', ...headings]),
    line(['---', ...headings.map(() => '--:')]),
    ...body,
  ];
  return `${lines.join('\n')}\n${note ? `\n${note}\n` : ''}`;
}

/** The columns of a throughput table, whose first row is the one that the others are compared with. */
export function rateColumns(rows, unit, per) {
  return {
    [unit]: (row) => marked(whole(row.rate), row),
    [`${rows[0].name} ÷ this`]: ({ ratio }) => fine(ratio),
    [`CPU µs per ${per}`]: ({ cpuMicros }) => whole(cpuMicros),
    ...('p99' in rows[0] ? { 'p99 ms': ({ p99 }) => fine(p99) } : {}),
  };
}

/** The same, for proxies beside Sluice. */
export function peerColumns(rows, unit, per) {
  return { ...rateColumns(rows, unit, per), 'Sluice’s CPU ÷ this': ({ cpuRatio }) => fine(cpuRatio) };
}

/** Prints one workload's figures and, with --save, puts them in their place on the performance page. */
export function publish(workload, text) {
  console.log(text);
  saveBlock('docs/performance.md', workload, text);
}

export function saveBlock(path, workload, text) {
  if (!options.save) return;
  const page = ROOT + path;
  const block = new RegExp(`(?<=<!-- ${workload} -->\n)[^]*?(?=<!-- end -->)`);
  if (!block.test(readFileSync(page, 'utf8')))
    console.warn(`${path} has no table for ${workload} to save to.`);
  const method = `<sub>${hardware}; ${options.rounds} rounds.</sub>\n`;
  writeFileSync(
    page,
    readFileSync(page, 'utf8').replace(block, () => `${text}\n${method}`),
  );
}

export function saveChart(title, rows) {
  if (!options.save) return;
  const top = Math.max(...rows.map(({ rate }) => rate));
  const bars = rows
    .toSorted((a, b) => b.rate - a.rate)
    .map(({ name, rate, busy }, index) => {
      const [y, width] = [44 + index * 30, Math.round((rate / top) * 380)];
      return `<text x="160" y="${y + 15}" text-anchor="end">${name}</text>
<rect x="170" y="${y}" width="${width}" height="20" fill="${name === 'Sluice' ? '#0b6bcb' : '#a8b3bd'}"/>
<text x="${178 + width}" y="${y + 15}">${whole(rate)}${busy < SATURATED ? '*' : ''}</text>`;
    });
  writeFileSync(
    `${ROOT}docs/performance.svg`,
    `<svg xmlns="http://www.w3.org/2000/svg" width="640" height="${56 + rows.length * 30}" font-family="sans-serif" font-size="14">
<title>${title}</title><rect width="100%" height="100%" fill="white"/>
<text x="16" y="26" font-weight="bold">${title}</text>
${bars.join('\n')}
</svg>\n`,
  );
}
