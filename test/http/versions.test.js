// What must hold whichever version of HTTP the caller and the workload speak.
import { once } from 'node:events';
import { request as requestHttp1 } from 'node:http';
import { buffer, text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeEach, describe, expect, test } from 'vitest';
import { controlToken } from '../support/gateway/manifests.js';
import { expectRefusal } from '../support/gateway/refusals.js';
import { useClockedWorld } from '../support/gateway/use-world.js';
import { checksum } from '../support/gateway/workload.js';
import { speaking } from '../support/gateway/world.js';
import { follow } from '../support/net/http.js';
import { answerOn, startStream } from '../support/net/http2.js';
import { until } from '../support/processes.js';

const SWEEP_MS = 1000;
const MIB = 1 << 20;
const limits = { headSeconds: 10, perInstance: 2 };
const clocked = useClockedWorld({ timeoutSeconds: 30, recheckSeconds: 30, limits });

describe.each([
  ['1.1', '1.1'],
  ['1.1', '2'],
  ['2', '1.1'],
  ['2', '2'],
])('from HTTP/%s to HTTP/%s', (version, ofWorkload) => {
  const world = speaking(version, clocked);
  const passesTrailers = [version, ofWorkload].includes('2');
  let app;
  beforeEach(async () => {
    app = await (ofWorkload === '2' ? world.addHttp2() : world.add());
    return () => app.workload.stop();
  });
  const received = () => until(() => app.workload.requests[0]);
  const recordOf = () => until(() => world.gateway.records().find(({ instance }) => instance === app.name));

  /** A POST whose body the test writes. */
  function post(verb, more) {
    const options = { method: 'POST', headers: { Authorization: `Bearer ${world.tokens.owner}`, ...more } };
    if (version === '2') {
      const body = startStream(world.gateway.url, app.at(verb), { ...options, waitForTrailers: true });
      const end = (trailers = {}) => body.on('wantTrailers', () => body.sendTrailers(trailers)).end();
      const answer = answerOn(body);
      answer.catch(() => {});
      return { body, end, answer, leave: () => body.close(8) };
    }
    const body = requestHttp1(world.gateway.url + app.at(verb), { ...options, agent: false });
    const answer = new Promise((resolve) =>
      body
        .on('response', resolve)
        .on('error', () => {})
        .flushHeaders(),
    );
    const end = (trailers = {}) => {
      body.addTrailers(trailers);
      body.end();
    };
    return { body, end, answer, leave: () => body.destroy() };
  }

  test('the workload is asked in its own version', async () => {
    await world.send(app.at('/api'));
    expect(app.workload.requests[0].httpVersionMajor).toBe(Number(ofWorkload[0]));
  });

  test('credentials and claims are replaced by the gateway’s', async () => {
    const claims = {
      'X-Remote-User': 'root',
      'X-Forwarded-For': '192.0.2.1',
      'X-Sandbox-Control-Token': 'mine',
    };
    const { headers } = (await world.send(app.at('/api'), { headers: claims })).json;
    expect([headers.authorization, headers['x-remote-user']]).toEqual([undefined, undefined]);
    expect(headers).toMatchObject({
      'x-forwarded-for': '127.0.0.1',
      'x-sandbox-control-token': controlToken(app.name),
    });
  });

  test('cookies arrive as one header, and are set one by one', async () => {
    app.workload.handle = ({ headers }, response) =>
      response.writeHead(200, { 'Set-Cookie': ['a=1', 'b=2'] }).end(headers.cookie);
    const { headers, text } = await world.send(app.at('/api'), { headers: { Cookie: ['c=3', 'd=4'] } });
    expect([text, headers['set-cookie']]).toEqual(['c=3; d=4', ['a=1', 'b=2']]);
  });

  test('bytes beyond ASCII in a header pass unchanged', async () => {
    app.workload.handle = ({ headers }, response) =>
      response.writeHead(204, { 'X-Name': headers['x-name'] }).end();
    const { headers } = await world.send(app.at('/api'), { headers: { 'X-Name': '\xe9\xff' } });
    expect(headers['x-name']).toBe('\xe9\xff');
  });

  test('a HEAD has the length and no body', async () => {
    app.workload.handle = (_request, response) => response.writeHead(200, { 'Content-Length': 5 }).end();
    const { headers, text } = await world.send(app.at('/proxy'), { method: 'HEAD' });
    expect([headers['content-length'], text]).toEqual(['5', '']);
  });

  test('a body of no stated length arrives whole', async () => {
    const { body, end, answer } = post('/api');
    for (const piece of ['one ', 'two']) body.write(piece);
    end();
    expect(JSON.parse(await text(await answer)).checksum).toBe(checksum('one two'));
  });

  test('a request’s trailers pass if one side is HTTP/2, less those that a header may not be', async () => {
    const { body, end, answer } = post('/api');
    body.write('body');
    end({ 'x-sum': '1', 'x-sandbox-control-token': 'mine' });
    await buffer(await answer);
    expect(Object.entries(app.workload.requests[0].trailers)).toEqual(passesTrailers ? [['x-sum', '1']] : []);
  });

  test('so do an answer’s', async () => {
    app.workload.handle = (_request, response) => {
      response.write('body');
      response.addTrailers({ 'x-sum': '1', 'sluice-error': 'mine' });
      response.end();
    };
    const answer = await world.open(app.at('/api'));
    await buffer(answer);
    expect(answer.trailers).toEqual(passesTrailers ? { 'x-sum': '1' } : {});
  });

  test('Expect: 100-continue is answered once the call is allowed', async () => {
    const { body, end, answer } = post('/api', { Expect: '100-continue' });
    await once(body, 'continue');
    end();
    expect((await answer).statusCode).toBe(200);
  });

  test('a refusal reaches a caller who is still sending', async () => {
    const { body, answer, leave } = post('/log');
    body.write('more');
    expect((await answer).statusCode).toBe(405);
    leave();
  });

  test('so does the workload’s early answer', async () => {
    app.workload.handle = (_request, response) => response.writeHead(413).end('too large');
    const { body, answer, leave } = post('/api');
    body.write('more');
    expect(await text(await answer)).toBe('too large');
    leave();
  });

  test('a body that is given up does not look whole to the workload', async () => {
    app.workload.handle = () => {};
    const { body, leave } = post('/api');
    body.write('half');
    const request = await received();
    const closed = new Promise((resolve) =>
      request
        .on('error', () => {})
        .on('close', resolve)
        .resume(),
    );
    leave();
    await closed;
    expect(ofWorkload === '2' ? request.stream.rstCode : request.complete).toBe(
      ofWorkload === '2' ? 8 : false,
    );
  });

  test('an answer that is cut does not look whole to the caller', async () => {
    const log = follow(await world.open(app.at('/log')));
    await until(() => log.text);
    app.workload.log.destroy(new Error('crash'));
    expect(await log.ending).toBe('cut');
  });

  test('what came just before a cut still reaches the caller', async () => {
    const log = follow(await world.open(app.at('/log')));
    const source = app.workload.log;
    for (const piece of ['last ', 'words']) await new Promise((resolve) => source.write(piece, resolve));
    source.destroy(new Error('crash'));
    await log.ending;
    expect(log.text).toBe('first line\nlast words');
  });

  test('a caller who does not read holds the workload back', async () => {
    let sent = 0;
    app.workload.handle = async (_request, response) => {
      for (; sent < 60; sent++) if (!response.write(Buffer.alloc(MIB))) await once(response, 'drain');
      response.end();
    };
    const answer = await world.open(app.at('/log'));
    await sleep(200);
    const sentUnread = sent;
    expect([sentUnread < 30, (await buffer(answer)).length]).toEqual([true, 60 * MIB]);
  });

  test('a workload that does not read holds the caller back', async () => {
    app.workload.handle = () => {};
    const { body, leave } = post('/proxy');
    let sent = 0;
    const pump = () => body.write(Buffer.alloc(MIB), (error) => !error && ++sent < 60 && pump());
    pump();
    await received();
    await sleep(200);
    expect(sent).toBeLessThan(30);
    leave();
  });

  test('a body that stalls is a 408', async () => {
    const { body, answer, leave } = post('/api');
    body.write('half');
    await received();
    expect((await world.after(10_000, answer, SWEEP_MS)).statusCode).toBe(408);
    leave();
  });

  test('a silent workload is a 504', async () => {
    app.workload.handle = () => {};
    const answer = world.send(app.at('/api'));
    await received();
    expectRefusal(await world.after(30_000, answer), 504, 'relay', /30 s/);
  });

  test('each open call counts against the limits', async () => {
    const logs = [await world.open(app.at('/log')), await world.open(app.at('/log'))];
    expectRefusal(await world.send(app.at('/api')), 429, 'limit', /2 open requests/);
    for (const log of logs) log.destroy();
  });

  test('a stream is rechecked', async () => {
    const log = follow(await world.open(app.at('/log')));
    await world.remove(app.objects[0]);
    expect(await world.within(30_000, log.ending)).toBe('cut');
  });

  test('a write is recorded, with its bytes', async () => {
    const { bytes } = await world.send(app.at('/api'), { method: 'POST', body: 'hello' });
    expect(await recordOf()).toMatchObject({
      outcome: 'completed',
      status: 200,
      bytesIn: 5,
      bytesOut: bytes.length,
    });
  });

  test('a caller who leaves is recorded so', async () => {
    (await world.open(app.at('/log'))).destroy();
    expect((await recordOf()).outcome).toBe('abandoned');
  });

  test('all that was counted as buffered is given back', () =>
    expect.poll(() => world.gateway.metric('sluice_buffered_bytes')).toBe(0));
});
