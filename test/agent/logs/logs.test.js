import { beforeAll, describe, expect, test } from 'vitest';
import { LogTimes } from '../../../dist/agent/logs/times.js';
import { agentForTest, useAgent } from '../../support/agent/use-agent.js';
import { follow, open } from '../../support/net/http.js';
import { until, write } from '../../support/processes.js';

const THREE_LINES = 'printf "one\\ntwo\\nthree\\n"; exec sleep 100';

describe('a log of three lines', () => {
  const agent = useAgent(THREE_LINES);
  beforeAll(() => until(async () => (await agent.logs()).endsWith('three\n')));

  test.each([
    ['all of it', '', 'one\ntwo\nthree\n'],
    ['a tail', '?tailLines=2', 'two\nthree\n'],
    ['an empty tail', '?tailLines=0', ''],
    ['its first bytes', '?limitBytes=5', 'one\nt'],
    ['its first bytes, and then ends a follow', '?limitBytes=5&follow=true', 'one\nt'],
    ['what is of the last hour', '?sinceSeconds=3600', 'one\ntwo\nthree\n'],
    ['nothing since this moment', '?sinceSeconds=0', ''],
  ])('gives %s', async (_name, query, text) => {
    expect(await agent.logs(query)).toBe(text);
  });

  test('says that another agent’s cursor has missed an unknown amount', async () => {
    expect((await agent.get('/logs?cursor=abc.1')).headers['x-log-missed-bytes']).toBe('unknown');
  });

  test('names the options that it knows', async () => {
    expect((await agent.get('/logs')).headers['x-log-options']).toBe(
      'follow,tailLines,timestamps,sinceSeconds,sinceTime,limitBytes',
    );
  });

  test('refuses a sinceTime that is no time', async () => {
    expect((await agent.get('/logs?sinceTime=soon')).json.message).toMatch(/sinceTime: must be a time/);
  });

  test('refuses a negative tail', async () => {
    expect((await agent.get('/logs?tailLines=-1')).json).toMatchObject({
      code: 400,
      message: expect.stringContaining('tailLines'),
    });
  });
});

test('a cursor resumes across a restart', async () => {
  const agent = await agentForTest(THREE_LINES);
  const { logs } = agent;
  await expect.poll(logs).toBe('one\ntwo\nthree\n');
  const cursor = (await agent.get('/logs?tailLines=1&cursor=')).headers['x-log-cursor'];
  await agent.post('/restart');
  await expect.poll(() => logs(`?cursor=${cursor}`)).toMatch(/^three\n(\[sluice].*\n){2}one\ntwo\nthree\n$/);
});

describe('after a line longer than the buffer', () => {
  const agent = useAgent(
    'until test -e go; do sleep 0.05; done; head -c 50000000 /dev/zero; echo; echo after; exec sleep 100',
  );
  let stalled;
  let reader;
  beforeAll(async () => {
    stalled = await open(agent.url, '/logs?follow=true&cursor=', { headers: agent.headers });
    reader = follow(await open(agent.url, '/logs?follow=true', { headers: agent.headers }));
    write(agent.workdir, 'go', '');
    await until(async () => (await agent.logs('?tailLines=1')).endsWith('after\n'));
  });

  test('a follower that reads goes on', async () => {
    await expect.poll(() => reader.text.endsWith('after\n')).toBe(true);
  });

  test('an old cursor is told how much it missed', async () => {
    const resumed = await agent.get(`/logs?cursor=${stalled.headers['x-log-cursor']}`);
    expect([resumed.text, resumed.headers['x-log-missed-bytes']]).toEqual(['after\n', '50000001']);
  });

  test('a follower that never reads is cut', async () => {
    expect(await follow(stalled).ending).toBe('cut');
  });
});

describe('a log whose first line was finished late', () => {
  const agent = useAgent('printf ear; sleep 0.5; printf "ly\\nlate\\n"; exec sleep 100');
  let lines;
  beforeAll(async () => {
    await until(async () => (await agent.logs()).endsWith('late\n'));
    lines = [...(await agent.logs('?timestamps=true')).matchAll(/^(\S+\.\d{9}Z) (.*)$/gm)];
  });

  test('stamps each line once', () => expect(lines.map((line) => line[2])).toEqual(['early', 'late']));

  test('stamps a line with the time of its first byte', () => {
    expect(Date.parse(lines[1][1])).toBeGreaterThan(Date.parse(lines[0][1]));
  });

  test('gives only whole lines since a time', async () => {
    expect(await agent.logs(`?sinceTime=${lines[1][1]}`)).toBe('late\n');
  });
});

test('past its bound, the log keeps fewer times, and the newest exactly', () => {
  const times = new LogTimes(64);
  for (let offset = 0; offset < 10_000; offset++) times.mark(offset, offset, 0);
  const read = Array.from({ length: 10_000 }, (_, offset) => times.timeAt(offset));
  expect(new Set(read).size).toBeLessThanOrEqual(64);
  expect(read.slice(-3)).toEqual([9997, 9998, 9999]);
});
