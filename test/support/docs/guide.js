// Runs the `console` blocks of a Markdown page in one shell, and checks what each command prints.
//
// - `$ ` starts a command. It goes on past a line that ends in `\`, and through a here-document that ends at `EOF`.
// - The lines after it are its stdout and stderr. `…` stands for any text in a line or, alone, for any number of lines.
// - A command must succeed, unless it is shown printing `error: ` or the next command is `echo $?`.
// - For a command that ends in `&`, the lines are how its output begins, and they are waited for.
//
// Blocks of any other language, such as `sh`, are not run.
import { readFileSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { onTestFinished, TestRunner } from 'vitest';
import { CLI, findProgram, ROOT, scratch, start, until } from '../processes.js';

const BLOCK = /^( *)```console\n([\s\S]*?)^\1```$/gm;
const STEP = /^\$ (.*<<'?EOF'?\n[\s\S]*?\nEOF|(?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)/gm;

export function stepsIn(markdown) {
  return [...markdown.matchAll(BLOCK)].flatMap(([, indent, indented]) => {
    const block = indented.replace(new RegExp(`^${indent}`, 'gm'), '');
    if (!block.startsWith('$ ')) throw new Error(`a console block must start with "$ ":\n${block}`);
    return [...block.matchAll(STEP)].map(([, command, shown]) => ({ command, shown }));
  });
}

const linesOf = (text) => (text.trim() ? text.trimEnd().split(/[ \r]*\n/) : []);
const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');

export function matches(shown, printed) {
  const patterns = linesOf(shown).map((line) =>
    line === '…' ? '(?:.*\n)*' : `${line.split('…').map(literal).join('.*')}\n`,
  );
  return new RegExp(`^${patterns.join('')}$`).test([...linesOf(printed), ''].join('\n'));
}

/** Swaps the fixed ports of a text for others, as in `{ 8080: 41234 }`. */
export const withPorts = (text, ports) => text.replace(/\b\d{4,5}\b/g, (port) => ports[port] ?? port);

/** A shell with `sluice` on its PATH. It ends with the current test, and so does all that it started. */
export function openShell({ cwd = ROOT, env, commandTimeoutMs } = {}) {
  const folder = scratch();
  symlinkSync(CLI, join(folder, 'sluice'));
  const shell = start('bash', [], {
    cwd,
    detached: true,
    env: { ...process.env, TMPDIR: folder, PATH: `${folder}${delimiter}${process.env.PATH}`, ...env },
  });
  onTestFinished(async () => {
    shell.child.stdin.end('kill -INT $(jobs -p); wait\n');
    await Promise.race([shell.exited, new Promise((resolve) => setTimeout(resolve, 5000).unref())]);
    if (shell.child.exitCode === null) process.kill(-shell.pid, 'SIGKILL');
  });

  let count = 0;
  return async function type(command) {
    const id = ++count;
    const file = join(folder, `output-${id}`);
    // The subshell at the end hands the command's `$?` on to the next one.
    shell.child.stdin.write(
      `{ ${command}\n} </dev/null >'${file}' 2>&1; _c=$?; echo "${id}:$_c"; (exit $_c)\n`,
    );
    const [, code] = await shell.waitFor(new RegExp(`^${id}:(\\d+)\n`, 'm'), commandTimeoutMs);
    return { code: Number(code), printed: () => readFileSync(file, 'utf8') };
  };
}

/** `npm test` needs only Node. In CI, a missing program is a failure. */
export function skipUnlessInstalled(commands) {
  const missing = commands
    .match(/\b(curl|grpcurl|jq|openssl|ssh|rsync|git)\b/g)
    ?.find((name) => !findProgram(name));
  if (missing && !process.env.CI) TestRunner.getCurrentTest().context.skip(`${missing} is not installed`);
}

/** `ports` is as for `withPorts`. The other options are those of `openShell`. */
export async function runMarkdown(markdown, { ports = {}, ...options } = {}) {
  const steps = stepsIn(withPorts(markdown, ports));
  if (steps.length === 0) throw new Error('there is no console block to run');
  skipUnlessInstalled(steps.map(({ command }) => command).join('\n'));
  const type = openShell(options);
  for (const [index, { command, shown }] of steps.entries()) {
    const { code, printed } = await type(command);
    const isAsShown = command.endsWith('&')
      ? await until(() => matches(`${shown}…`, printed()), 30_000).catch(() => false)
      : matches(shown, printed());
    if (!isAsShown) throw new Error(`$ ${command}\nThe page shows:\n${shown}\nIt printed:\n${printed()}`);
    const mustFail = /^error: /m.test(shown);
    if (steps[index + 1]?.command !== 'echo $?' && mustFail !== (code !== 0))
      throw new Error(`$ ${command}\nIt exited with ${code}`);
  }
}

export const readGuide = (name) => readFileSync(join(ROOT, 'docs/guides', name), 'utf8');
export const runGuide = (name, options) => runMarkdown(readGuide(name), options);

/** What `npm start` runs, once it has printed its commands. */
export async function startDemo(cli = CLI) {
  const demo = start(process.execPath, [cli, 'demo'], { detached: true });
  const [, server, token] = await demo.waitFor(/SLUICE_SERVER=(\S+) SLUICE_TOKEN=(\S+)[\s\S]*Ctrl-C/);
  const [, adminPort] = await demo.waitFor(/"adminUrl":"[^"]*:(\d+)"/);
  return Object.assign(demo, { adminPort, env: { SLUICE_SERVER: server, SLUICE_TOKEN: token } });
}
