import { expect, test } from 'vitest';
import { follow } from '../../net/http.js';

export function logTests({ container, get, kubectl, log, logged, pod, running, wait }) {
  /** A line's time is when the runtime read it. So only this puts a second before the third, however busy the node. */
  async function printThree() {
    await logged('main', 'web', 'two');
    await kubectl(['exec', 'main', '-c', 'web', '--', 'touch', '/shared/go']);
    await logged('main', 'web', 'three');
  }
  let printed;
  async function web(query) {
    printed ??= printThree();
    await printed;
    return (await log('main', 'web', query)).text;
  }
  async function finished(name, query) {
    await pod('finished', ({ status }) => status.phase === 'Failed');
    return log('finished', name, query);
  }
  const refusal = ({ status, json }) => [status, json.message];
  const timeOfThree = async () => (await web({ timestamps: true, tailLines: 1 })).split(' ')[0];

  test('are what the container printed', async () => {
    expect(await web()).toBe('one\ntwo\nthree\n');
  });

  test('hold stderr, and outlast the container', async () => {
    expect((await finished('failing')).text).toBe('complaint\n');
  });

  test('keep any bytes, a long line and an unfinished one, but no carriage return before a line feed', async () => {
    expect((await finished('odd')).bytes.toString('latin1')).toBe(
      `dos\n\xff\n${'0'.repeat(20_000)}\nunfinished`,
    );
  });

  test('timestamps have nine digits for the fraction', async () => {
    expect(await web({ timestamps: true })).toMatch(/^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z \w+\n){3}$/);
  });

  test('a long line has one timestamp', async () => {
    expect((await finished('odd', { timestamps: true })).text).toMatch(/Z 0{20000}\n/);
  });

  test('tailLines gives the last lines', async () => {
    expect(await web({ tailLines: 2 })).toBe('two\nthree\n');
  });

  test('tailLines=0 gives nothing', async () => {
    expect(await web({ tailLines: 0 })).toBe('');
  });

  test('tailLines counts each 16 KiB of a long line', async () => {
    expect((await finished('odd', { tailLines: 2 })).text).toBe(`${'0'.repeat(20_000 - 16_384)}\nunfinished`);
  });

  test('limitBytes cuts within a line', async () => {
    expect(await web({ limitBytes: 6 })).toBe('one\ntw');
  });

  test('limitBytes counts timestamps', async () => {
    expect(await web({ limitBytes: 33, timestamps: true })).toMatch(/^\S{30} on$/);
  });

  test('sinceTime leaves out earlier lines', async () => {
    expect(await web({ sinceTime: await timeOfThree() })).toBe('three\n');
  });

  test('sinceTime ignores the fraction of a second', async () => {
    expect(await web({ sinceTime: (await timeOfThree()).replace(/\.\d+/, '.999999999') })).toBe('three\n');
  });

  test('sinceSeconds leaves out older lines', async () => {
    expect(await web({ sinceSeconds: 1 })).not.toContain('two');
  });

  test('sinceSeconds keeps newer lines', async () => {
    expect(await web({ sinceSeconds: 3600 })).toBe('one\ntwo\nthree\n');
  });

  test('an init container has one', async () => {
    await running('main', 'web');
    expect((await log('main', 'setup')).text).toBe('set up\n');
  });

  test('a sidecar has one', async () => {
    expect(await logged('main', 'servers', 'serving')).toBe('serving\n');
  });

  test('gain nothing when the container is killed', async () => {
    const { metadata } = await pod('succeeds', ({ status }) => status.phase === 'Succeeded');
    expect((await log(metadata.name, 'stubborn')).text).toBe('up\n');
  });

  test('begin again at a restart', async () => {
    expect(await logged('main', 'twice', 'second')).toBe('second\n');
  });

  test('previous gives the run before', async () => {
    await logged('main', 'twice', 'second');
    expect((await log('main', 'twice', { previous: true })).text).toBe('first\n');
  });

  test('a container that waits for its restart has the log of its last run', async () => {
    await container('crashing', 'app', ({ state }) => state.waiting?.reason === 'CrashLoopBackOff');
    expect(await logged('crashing', 'app', 'crash\n')).toBe('crash\n');
  });

  test('previous is refused if there was no run before', async () => {
    await running('main', 'web');
    expect(refusal(await log('main', 'web', { previous: true }))).toEqual([
      400,
      'previous terminated container "web" in pod "main" not found',
    ]);
  });

  test('are refused while an init container runs', async () => {
    await running('initializing', 'setup');
    expect(refusal(await log('initializing', 'app'))).toEqual([
      400,
      'container "app" in pod "initializing" is waiting to start: PodInitializing',
    ]);
  });

  test('are refused while the image is missing', async () => {
    await container('no-image', 'app', ({ state }) => state.waiting.reason === 'ImagePullBackOff');
    expect(refusal(await log('no-image', 'app')).join(' ')).toMatch(
      /^400 container "app" in pod "no-image" is waiting to start: (trying and failing to pull image|image can't be pulled)$/,
    );
  });

  test('a follow gives new lines, and ends when the container does', async () => {
    await running('followed', 'app');
    const follower = follow(await get('/pods/followed/log?follow=true'));
    await wait(() => follower.text);
    // The container's end may kill this command.
    await kubectl(['exec', 'followed', '--', 'touch', '/shared/go']).catch(() => {});
    expect([await follower.ending, follower.text]).toEqual(['complete', 'before\nafter\n']);
  });

  test('a follow of a container that has ended does not wait', async () => {
    expect((await finished('failing', { follow: true })).text).toBe('complaint\n');
  });

  test('a follow answers before it has a line to send', async () => {
    await running('initializing', 'setup');
    const response = await get('/pods/initializing/log?container=setup&follow=true');
    follow(response).stop();
    expect(response.statusCode).toBe(200);
  });
}
