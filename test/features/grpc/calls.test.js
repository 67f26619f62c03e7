import { once } from 'node:events';
import { status } from '@grpc/grpc-js';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { controlToken } from '../../support/gateway/manifests.js';
import { makeToken, revokeToken, tokenSettings } from '../../support/gateway/tokens.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { certificate } from '../../support/net/certificates.js';
import { grpcClient, metadataOf, startGrpcWorkload } from '../../support/net/grpc.js';
import { scratch, until, write } from '../../support/processes.js';

const world = useFilesWorld({ tokens: tokenSettings(), recheckSeconds: 0.3 });
let app;
let client;
beforeEach(async () => {
  app = await world.add({ backends: [world.own(await startGrpcWorkload())] });
  client = grpcClient(world.gateway.url);
  return () => client.close();
});

const as = (token = world.tokens.owner, more) =>
  metadataOf({ authorization: token && `Bearer ${token}`, 'sluice-address': app.at('/proxy'), ...more });
/** The answer, or the error. */
const unary = (message, metadata = as(), options = {}, by = client) =>
  new Promise((resolve) => by.unary(message, metadata, options, (error, answer) => resolve(error ?? answer)));
const statusOf = (call) =>
  new Promise((resolve) =>
    call
      .on('error', () => {})
      .on('status', resolve)
      .resume(),
  );

async function startChat(token) {
  const chat = client.chat(as(token));
  chat.write('hello');
  await once(chat, 'data');
  return chat;
}

describe('a call passes', () => {
  test('with one message each way', async () => expect(await unary('one')).toBe('got one'));

  test('with messages from the client', async () => {
    const answer = await new Promise((resolve) => {
      const call = client.upload(as(), (error, answer) => resolve(error ?? answer));
      for (const message of ['a', 'b', 'c']) call.write(message);
      call.end();
    });
    expect(answer).toBe('a+b+c');
  });

  test('with messages from the server', async () => {
    expect(await client.download('abc', as()).toArray()).toEqual(['a', 'b', 'c']);
  });

  test('with messages in turn', async () => {
    const chat = await startChat();
    chat.end('again');
    expect([(await once(chat, 'data'))[0], (await statusOf(chat)).code]).toEqual(['got again', status.OK]);
  });

  test('with a message larger than any window', async () => {
    expect(await unary('x'.repeat(3 << 20))).toHaveLength((3 << 20) + 4);
  });

  test('over TLS', async () => {
    const issuer = certificate('authority');
    const { cert, key } = certificate('gateway', { issuer, names: ['localhost'] });
    const tls = { certFile: write(scratch(), 'tls.crt', cert), keyFile: write(scratch(), 'tls.key', key) };
    const gateway = await world.addGateway({ listen: { port: 0, tls } });
    expect(await unary('one', as(), {}, grpcClient(gateway.url, issuer.cert))).toBe('got one');
    await gateway.stop('SIGINT');
  });
});

test('the workload gets the metadata and its control token, and not the caller’s token or the address', async () => {
  await unary('one', as(undefined, { 'trace-bin': Buffer.of(0, 255) }));
  const got = app.workload.calls[0].metadata.getMap();
  expect(got).toMatchObject({
    'trace-bin': Buffer.of(0, 255),
    'x-sandbox-control-token': controlToken(app.name),
  });
  expect([got.authorization, got['sluice-address']]).toEqual([undefined, undefined]);
});

describe('an error keeps its code, message and details', () => {
  const details = Buffer.of(8, 5, 0, 255);
  const error = {
    code: status.NOT_FOUND,
    details: 'no café',
    metadata: metadataOf({ 'grpc-status-details-bin': details }),
  };
  const seen = ({ code, details, metadata }) => [code, details, metadata.get('grpc-status-details-bin')];

  test('with no message before it', async () => {
    app.workload.unary = (_call, answer) => answer(error);
    expect(seen(await unary('one'))).toEqual([status.NOT_FOUND, 'no café', [details]]);
  });

  test('after messages', async () => {
    app.workload.download = (call) => call.write('one', () => call.emit('error', error));
    expect(seen(await statusOf(client.download('x', as())))).toEqual([
      status.NOT_FOUND,
      'no café',
      [details],
    ]);
  });
});

describe('a deadline', () => {
  test('reaches the workload', async () => {
    const deadline = Date.now() + 600_000;
    await unary('one', as(), { deadline });
    expect(Math.abs(app.workload.calls[0].getDeadline() - deadline)).toBeLessThan(60_000);
  });

  test('ends the call on both sides', async () => {
    await unary('warm');
    app.workload.unary = () => {};
    expect((await unary('one', as(), { deadline: Date.now() + 1500 })).code).toBe(status.DEADLINE_EXCEEDED);
    await expect.poll(() => app.workload.calls[1].cancelled).toBe(true);
  });
});

test('cancelling reaches the workload', async () => {
  (await startChat()).on('error', () => {}).cancel();
  await expect.poll(() => app.workload.calls[0].cancelled).toBe(true);
});

describe('with a short timeoutSeconds', () => {
  let hasty;
  beforeAll(async () => {
    hasty = grpcClient((await world.addGateway({ timeoutSeconds: 0.2 })).url);
  });

  test('a stream may be silent before its first message', async () => {
    app.workload.unary = (_call, answer) => setTimeout(answer, 600, null, 'late');
    expect(await unary('one', as(), {}, hasty)).toBe('late');
  });

  test('a verb that is no stream ends the call', async () => {
    const silent = await world.addHttp2();
    silent.workload.handle = () => {};
    const error = await unary('one', as(undefined, { 'sluice-address': silent.at('/api') }), {}, hasty);
    expect(error).toMatchObject({
      code: status.DEADLINE_EXCEEDED,
      details: expect.stringContaining('timeoutSeconds'),
    });
  });
});

describe('a refusal is a status with its cause', () => {
  test.each([
    ['no token', () => as(''), 'UNAUTHENTICATED', /bearer token is required/],
    ['no right', () => as(world.tokens.reader), 'PERMISSION_DENIED', /cannot create/],
    ['no such verb', () => as(undefined, { 'sluice-address': app.at('/nope') }), 'NOT_FOUND', /"nope"/],
    [
      'a verb with no POST',
      () => as(undefined, { 'sluice-address': app.at('/log') }),
      'UNIMPLEMENTED',
      /POST/,
    ],
    ['no address', () => as(undefined, { 'sluice-address': '' }), 'INVALID_ARGUMENT', /Sluice-Address/],
  ])('for %s', async (_name, metadata, code, cause) => {
    expect(await unary('one', metadata())).toMatchObject({
      code: status[code],
      details: expect.stringMatching(cause),
    });
    expect(app.workload.calls).toEqual([]);
  });

  test('for a workload that is gone', async () => {
    app.workload.stop();
    expect((await unary('one')).code).toBe(status.UNAVAILABLE);
  });

  test('and is recorded with its HTTP status', async () => {
    const [id] = (await unary('one', as(world.tokens.reader))).metadata.get('x-request-id');
    const record = await until(() => world.gateway.records().find((each) => each.id === id));
    expect(record).toMatchObject({ status: 403, outcome: 'refused', instance: app.name, verb: 'proxy' });
  });
});

describe('in mid-stream', () => {
  test('a revoked token ends the call on both sides, with the cause', async () => {
    const { token, id } = await makeToken(world, { name: app.name, verbs: ['proxy'] });
    const ended = statusOf(await startChat(token));
    await revokeToken(world, id);
    expect(await ended).toMatchObject({
      code: status.UNAUTHENTICATED,
      details: 'this Sluice token has been revoked',
    });
    await expect.poll(() => app.workload.calls[0].cancelled).toBe(true);
  });

  test('so does a recheck', async () => {
    const ended = statusOf(await startChat());
    await world.remove(app.objects[0]);
    expect(await ended).toMatchObject({ code: status.NOT_FOUND, details: expect.stringContaining(app.name) });
  });

  test('a workload that dies is UNAVAILABLE', async () => {
    const ended = statusOf(await startChat());
    app.workload.stop();
    expect((await ended).code).toBe(status.UNAVAILABLE);
  });
});
