import { afterAll, expect, test } from 'vitest';
import { injectClock, systemClock } from '../../../dist/support/clock.js';
import {
  beginLog,
  container,
  cutAfter,
  logText,
  pod,
  refuse,
  startScriptedPods,
} from '../../support/gateway/scripted-pods.js';

let sleptMs = 0;
injectClock({ ...systemClock, now: () => sleptMs, sleep: async (ms) => (sleptMs += ms) });
afterAll(() => injectClock(systemClock));

const ONE = [[1, 'one\n']];
const TWO = [[2e9, 'two\n']];
const done = (name) => pod(name, [container('app', { state: 'terminated', finished: true })]);

const cut = (lines) => (response, query) => cutAfter(beginLog(response, 'a'), logText(lines, query));
const ends =
  (lines, name = 'a') =>
  (response, query) =>
    query.has('previous')
      ? refuse(response, 400, 'relay', 'no previous run')
      : beginLog(response, name).end(logText(lines, query));
const gone = (response) => refuse(response, 404, 'confine', 'there is no such replica');

/** Each step answers one call, and may give the Pods that are listed from then on. The last answers the rest. */
async function follow(steps, ref) {
  const gateway = await startScriptedPods();
  const seen = { text: '', told: [], passive: [] };
  gateway.onCall = (request, response, query) => {
    const [answer, pods] = steps[gateway.calls.length - 1] ?? steps.at(-1);
    seen.passive.push(request.headers['sluice-passive'] === 'true');
    gateway.index.pods = pods ?? gateway.index.pods;
    answer(response, query);
  };
  const log = gateway.client.logs(
    { name: 'shop', ...ref },
    {
      follow: true,
      onMissed: (_bytes, message) => seen.told.push(message),
      onWarning: (message) => seen.told.push(message),
      onSuspended: () => seen.told.push('suspended'),
    },
  );
  try {
    for await (const chunk of log) seen.text += chunk;
  } catch (error) {
    seen.error = error.message;
  }
  return seen;
}

test('only the first call is activity', async () => {
  const { passive } = await follow([[cut(ONE), [done('a')]], [ends(ONE)]]);
  expect(passive.slice(0, 3)).toEqual([false, true, true]);
});

test('a container that has ended is awaited, unless it is done for good', async () => {
  const ended = [pod('a', [container('app', { state: 'terminated', exitCode: 0 })])];
  const steps = [...Array(6).fill([ends(ONE), ended]), [ends(TWO), [done('a')]]];
  expect(await follow(steps)).toMatchObject({ text: 'one\ntwo\n', told: [] });
});

test('a log that was rotated during a cut goes on, with one warning', async () => {
  expect(await follow([[cut(ONE), [done('a')]], [ends(TWO)]])).toMatchObject({
    text: 'one\ntwo\n',
    told: [expect.stringContaining('lines may have been missed')],
  });
});

test("a line that a run left unfinished is not joined to the next run's", async () => {
  const { text } = await follow([[ends([[1, 'half']]), [done('a')]], [ends(TWO)]]);
  expect(text).toBe('half\ntwo\n');
});

test("a kubelet's own text, which has no timestamp, is given once", async () => {
  const answer = (response, query) =>
    beginLog(response, 'a').end(`${logText(ONE, query)}too many open files`);
  expect((await follow([[answer, [done('a')]]])).text).toBe('one\ntoo many open files');
});

test('the end of a long line, with which a read from a time may begin, is not repeated', async () => {
  const answer = (response, query) => beginLog(response, 'a').end(`end\n${logText([...ONE, ...TWO], query)}`);
  expect((await follow([[cut(ONE), [done('a')]], [answer]])).text).toBe('one\ntwo\n');
});

test('a Pod that went during a cut is followed by the next, and the reader is told of both', async () => {
  expect(await follow([[cut(ONE)], [gone, [done('b')]], [ends(TWO, 'b')]])).toMatchObject({
    text: 'one\ntwo\n',
    told: [expect.stringContaining('last lines may have been missed'), 'going on with the log of Pod "b"'],
  });
});

test('why the next Pod does not start is told once', async () => {
  const waits = [(response) => refuse(response, 400, 'resolve', 'ImagePullBackOff')];
  const { told } = await follow([
    [ends(ONE)],
    [gone, [pod('b')]],
    waits,
    waits,
    [ends(TWO, 'b'), [done('b')]],
  ]);
  expect(told).toEqual(['going on with the log of Pod "b"', 'ImagePullBackOff (400)']);
});

test('a container that is waiting at the start is an error', async () => {
  const { error } = await follow([[(response) => refuse(response, 400, 'resolve', 'ImagePullBackOff')]]);
  expect(error).toBe('ImagePullBackOff (400)');
});

test.each([
  ['ends the follow, if its log had ended', ends(ONE), undefined],
  ['is an error, if its log was cut', cut(ONE), 'there is no such replica (404)'],
])('a chosen Pod that is gone %s', async (_name, first, error) => {
  const seen = await follow([[first], [gone, [pod('b')]]], { replica: 'a' });
  expect([seen.text, seen.error]).toEqual(['one\n', error]);
});

test('with no Pod left, the follow gives up in the end', async () => {
  expect((await follow([[ends(ONE)], [gone, []]])).error).toBe('shop has no Pod any more');
});

test('a suspension is told once, and is awaited past the time to give up', async () => {
  const asleep = [(response) => refuse(response, 503, 'resolve', 'asleep', { 'Sluice-State': 'suspended' })];
  const steps = [[ends(ONE)], ...Array(160).fill(asleep), [gone, [done('b')]], [ends(TWO, 'b')]];
  expect(await follow(steps)).toMatchObject({ text: 'one\ntwo\n', told: ['suspended', expect.any(String)] });
});

test('a right that is taken away ends the follow', async () => {
  const denied = (response) => refuse(response, 403, 'authorize', 'no right');
  expect((await follow([[cut(ONE)], [denied]])).error).toBe('no right (403)');
});
