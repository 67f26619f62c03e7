import { execFileSync } from 'node:child_process';
import { mkdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { tree } from '../../support/agent/sync.js';
import { useSync } from '../../support/agent/use-sync.js';
import { until, write } from '../../support/processes.js';

const { world, template, app, client, textOf, agentFor } = useSync();

describe('a watch', () => {
  async function watch(folder, { name } = app) {
    const [stop, rounds, warnings] = [new AbortController(), [], []];
    const hooks = { onRound: (round) => rounds.push(round), onWarning: (text) => warnings.push(text) };
    const done = client().sync({ name }, folder, { watch: true, signal: stop.signal, ...hooks });
    onTestFinished(() => {
      stop.abort();
      return done;
    });
    await until(() => rounds.length > 0);
    return { rounds, warnings };
  }

  test('follows atomic saves', async () => {
    const folder = tree({ saved: '0' });
    await watch(folder);
    for (const content of ['1', '2']) {
      renameSync(write(folder, 'saved~', content), join(folder, 'saved'));
      await expect.poll(() => textOf('saved'), { timeout: 20_000 }).toBe(content);
    }
  });

  test('follows a directory that is removed and made again', async () => {
    const folder = tree({ 'src/lib/old': '' });
    await watch(folder);
    rmSync(join(folder, 'src'), { recursive: true });
    for (const content of ['1', '2']) {
      write(folder, 'src/lib/new', content);
      await until(() => textOf('src/lib/new') === content);
    }
    expect(textOf('src/lib/old')).toBe(false);
  });

  test('follows a new file in an empty directory of a repository', async () => {
    const folder = tree({ first: '' });
    execFileSync('git', ['init', '-q', folder]);
    mkdirSync(join(folder, 'empty'));
    await watch(folder);
    write(folder, 'empty/new', 'seen');
    await until(() => textOf('empty/new') === 'seen');
  });

  test('names a conflict, and goes on', async () => {
    const folder = tree({ 'both.db': 'first' });
    const { warnings } = await watch(folder);
    write(app.workload.workdir, 'both.db', 'theirs');
    write(folder, 'both.db', 'ours');
    await until(() => warnings.some((warning) => warning.includes('both.db was changed')));
    write(folder, 'after', 'sent');
    await until(() => textOf('after') === 'sent');
    expect(textOf('both.db')).toBe('theirs');
  });

  test.each(['before', 'after'])(
    "deletes the image's file in a new Pod, if it went %s the old Pod",
    async (when) => {
      const name = world.uniqueName();
      const startPod = async () => {
        const agent = await agentFor(name, { folder: tree({ 'work/old.js': 'image', 'work/other': '' }) });
        await world.add({ name, backends: [agent], template });
        return agent;
      };
      const first = await startPod();
      const folder = tree({ 'old.js': 'edited' });
      await watch(folder, { name });
      if (when === 'after') await first.stop();
      rmSync(join(folder, 'old.js'));
      if (when === 'before') await until(() => !textOf('old.js', first)).then(() => first.stop());
      const next = await startPod();
      await until(() => !textOf('old.js', next));
      expect(textOf('other', next)).toBe('');
    },
  );

  test('outlasts a Pod, and fills the next', async () => {
    const first = await world.addAgent(['true'], { template });
    const { rounds, warnings } = await watch(tree({ file: 'again' }), first);
    await first.workload.stop();
    await until(() => warnings.length > 0);
    const next = await agentFor(first.name);
    await world.add({ name: first.name, backends: [next], template });
    await until(() => rounds.length > 1);
    expect(textOf('file', next)).toBe('again');
  });
});
