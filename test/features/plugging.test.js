import { cpSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { send } from '../support/net/http.js';
import { ROOT, run, scratch, start, write } from '../support/processes.js';

/** A copy of the source, to change and compile. */
function copyOfProject() {
  const project = scratch();
  for (const name of ['src', 'tsconfig.json', 'package.json'])
    cpSync(join(ROOT, name), join(project, name), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(project, 'node_modules'));
  return {
    project,
    edit: (file, change) => write(project, file, change(readFileSync(join(project, file), 'utf8'))),
    tsc: (...flags) => run(join(ROOT, 'node_modules/.bin/tsc'), flags, { cwd: project }),
  };
}

test.each([['previews'], ['idle', 'wake'], ['pod-view'], ['blocking'], ['passthrough']])(
  'the rest compiles without the folder, the line and the command of %s',
  async (feature, command) => {
    const { project, edit, tsc } = copyOfProject();
    rmSync(join(project, 'src/features', feature), { recursive: true });
    edit('src/gateway/features.ts', (text) => text.replace(new RegExp(`^.*/${feature}/.*\\n`, 'm'), ''));
    if (command) {
      rmSync(join(project, `src/cli/${command}.ts`));
      edit('src/cli.ts', (text) =>
        text.replace(new RegExp(`^command\\('${command}'[\\s\\S]*?\\n\\n`, 'm'), ''),
      );
    }
    expect(await tsc('--noEmit')).toMatchObject({ code: 0, stdout: '' });
  },
);

test('the feature in docs/developing.md serves its address, given one folder and one line', async () => {
  const page = readFileSync(join(ROOT, 'docs/developing.md'), 'utf8');
  const [feature, line] = [...page.matchAll(/```ts\n([\s\S]*?)```/g)].map(([, code]) => code);
  const { project, edit, tsc } = copyOfProject();
  write(project, 'src/features/whoami/index.ts', feature);
  edit('src/gateway/features.ts', (text) => text + line);
  expect(await tsc()).toMatchObject({ code: 0, stdout: '' });

  const token = 'a-token-of-some-length';
  const files = {
    directory: scratch(),
    users: [{ name: 'alice', tokenFile: write(project, 'token', token) }],
  };
  const config = write(project, 'gateway.json', {
    listen: { port: 0 },
    admin: { port: 0 },
    files,
    whoami: true,
  });
  const gateway = start(process.execPath, [join(project, 'dist/cli.js'), 'serve', '--config', config]);
  const [listening] = await gateway.waitFor(/^.*"msg":"listening"}$/m);
  expect((await send(JSON.parse(listening).url, '/whoami', { token })).json).toEqual({ user: 'alice' });
});
