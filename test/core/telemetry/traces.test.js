import { randomBytes } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { execIn, RUN } from '../../support/agent/exec.js';
import { packagesLoaded } from '../../support/coverage.js';
import { startCollector } from '../../support/gateway/collector.js';
import { startFilesWorld } from '../../support/gateway/files-world.js';
import { controlToken } from '../../support/gateway/manifests.js';
import { sessionsIn, shellTemplate } from '../../support/gateway/sessions.js';
import { findLeak } from '../../support/gateway/world.js';
import { send } from '../../support/net/http.js';
import { freePort, scratch, until } from '../../support/processes.js';

let world;
let collector;
let app;

beforeAll(async () => {
  world = await startFilesWorld({ records: { reads: true } });
  collector = world.own(await startCollector());
  await world.apply([shellTemplate()]);
  app = await world.add();
  const variables = { OTEL_RESOURCE_ATTRIBUTES: 'region=north', OTEL_EXPORTER_OTLP_HEADERS: 'x-key=k' };
  world.gateway = await world.addGateway({}, collector.env(variables));
});
afterAll(() => world.stop());

/** A caller's own span. */
function callerSpan(flags = '01', traceId = randomBytes(16).toString('hex')) {
  const id = randomBytes(8).toString('hex');
  return { traceId, id, headers: { traceparent: `00-${traceId}-${id}-${flags}` } };
}

const call = (gateway, headers, rest = '/api') =>
  send(gateway.url, app.at(rest), { token: world.tokens.owner, headers });
const spansOf = ({ traceId }) => collector.spans.filter((span) => span.traceId === traceId);
const named = (name, spans) => spans.find((span) => span.name === name);

/** The caller's span is the parent of the call's, that of the workload's, and the workload was told so. */
async function expectOneTrace(caller, request) {
  const span = await until(() => named('call', spansOf(caller)), 20_000);
  const workload = named('workload', spansOf(caller));
  expect([span.parentId, workload.parentId, request.headers.traceparent]).toEqual([
    caller.id,
    span.id,
    `00-${caller.traceId}-${workload.id}-01`,
  ]);
}

describe('one trace leads from the caller through the gateway to the workload', () => {
  test('for a request', async () => {
    const caller = callerSpan();
    await expectOneTrace(caller, (await call(world.gateway, caller.headers)).json);
  });

  test('for an upgrade', async () => {
    const caller = callerSpan();
    (await world.openWebSocket(app.at('/proxy/'), { headers: caller.headers })).close();
    await expectOneTrace(caller, app.workload.requests.at(-1));
  });

  test('for a command', async () => {
    const { exec, scripted } = execIn(world);
    const [caller, agent] = [callerSpan(), await scripted()];
    await exec(agent, RUN, { headers: caller.headers });
    await expectOneTrace(caller, agent.workload.requests.at(-1));
  });

  test('for an interactive command', async () => {
    const { addScripted, connect } = sessionsIn(world);
    const caller = callerSpan();
    const session = await connect(await addScripted(), { headers: caller.headers });
    session.caller.terminate();
    await expectOneTrace(caller, session.agent.request);
  });
});

describe('a traced call', () => {
  let answer;
  let span;
  const caller = callerSpan();
  beforeAll(async () => {
    const headers = { ...caller.headers, tracestate: 'a=private-state', cookie: 'private-cookie' };
    answer = await call(world.gateway, headers, '/proxy/private-tail?ticket=private-query');
    span = named('call', await collector.traceOf(answer.headers['x-request-id']));
  });

  test('has a span that says what was asked for', () => {
    expect(span).toMatchObject({
      attributes: { 'sluice.instance': app.name, 'sluice.verb': 'proxy', 'http.response.status_code': 200 },
      hasFailed: false,
    });
  });

  test('has the trace’s id in its record', async () => {
    const record = { id: answer.headers['x-request-id'], traceId: caller.traceId };
    await expect.poll(world.gateway.logs).toContainEqual(expect.objectContaining(record));
  });

  test('passes tracestate to the workload', () => {
    expect(answer.json.headers.tracestate).toBe('a=private-state');
  });

  test('sends the collector no token, header, tail or query', () => {
    expect(findLeak([collector.text], [world.tokens.owner, controlToken(''), 'private-'])).toBeUndefined();
  });

  test('is exported as the standard variables say', () => {
    expect([span.resource, collector.requests[0]]).toMatchObject([
      { 'service.name': 'sluice', region: 'north' },
      { url: '/v1/traces', headers: { 'x-key': 'k' } },
    ]);
  });
});

test.each([
  ['no traceparent', {}],
  ['a malformed traceparent', { traceparent: '00-nonsense' }],
  ['a trace id of zeros', callerSpan('01', '0'.repeat(32)).headers],
  ['two traceparents', { traceparent: [callerSpan().headers.traceparent, callerSpan().headers.traceparent] }],
])('a call with %s starts a trace of its own', async (_name, headers) => {
  const answer = await call(world.gateway, { ...headers, tracestate: 'a=b' });
  const spans = await collector.traceOf(answer.headers['x-request-id']);
  const { traceId, id } = named('workload', spans);
  const { traceparent, tracestate } = answer.json.headers;
  expect([named('call', spans).parentId, traceparent, tracestate]).toEqual([
    undefined,
    `00-${traceId}-${id}-01`,
    undefined,
  ]);
});

test('a refused call has its step, and no span for the workload', async () => {
  const spans = await collector.traceOf((await call(world.gateway, {}, '/absent')).headers['x-request-id']);
  expect(spans).toMatchObject([
    { name: 'decide' },
    { name: 'call', attributes: { 'sluice.step': 'contract' } },
  ]);
});

test('a workload that is down fails its span and the call’s', async () => {
  const down = await world.add();
  await down.workload.stop();
  const spans = await collector.traceOf((await world.send(down.at('/api'))).headers['x-request-id']);
  expect(spans.filter(({ hasFailed }) => hasFailed).map(({ name }) => name)).toEqual(['workload', 'call']);
});

test('a caller whose own span is not sampled is left out', async () => {
  const caller = callerSpan('00');
  const { json } = await call(world.gateway, caller.headers);
  await collector.traceOf((await call(world.gateway)).headers['x-request-id']);
  expect([spansOf(caller), json.headers.traceparent.slice(-2)]).toEqual([[], '00']);
});

describe.concurrent('a gateway', () => {
  test('samples its share, whatever flag and trace id a caller picks', async ({ expect }) => {
    const sampler = { OTEL_TRACES_SAMPLER: 'parentbased_traceidratio', OTEL_TRACES_SAMPLER_ARG: '0.5' };
    const gateway = await world.addGateway({}, collector.env(sampler));
    // OpenTelemetry's own ratio sampler accepts this id at any ratio.
    const caller = callerSpan('01', '1'.repeat(32));
    const flags = [];
    for (let turn = 0; turn < 40; turn++)
      flags.push((await call(gateway, caller.headers)).json.headers.traceparent.slice(-2));
    await gateway.stop();
    expect(new Set(flags)).toEqual(new Set(['00', '01']));
    expect(spansOf(caller).filter(({ name }) => name === 'call')).toHaveLength(
      flags.filter((flag) => flag === '01').length,
    );
  });

  test('sends the spans that are waiting when it drains', async ({ expect }) => {
    const gateway = await world.addGateway(
      { drainSeconds: 3 },
      collector.env({ OTEL_BSP_SCHEDULE_DELAY: '600000' }),
    );
    const caller = callerSpan();
    await call(gateway, caller.headers);
    await gateway.stop('SIGTERM');
    expect(named('call', spansOf(caller))).toBeDefined();
  });

  test('serves and stops though its collector never answers', async ({ expect }) => {
    const silent = Object.assign(world.own(await startCollector()), { handle() {} });
    const patient = { OTEL_EXPORTER_OTLP_TIMEOUT: '600000', OTEL_BSP_EXPORT_TIMEOUT: '600000' };
    const gateway = await world.addGateway({ drainSeconds: 1 }, silent.env(patient));
    await call(gateway);
    await until(() => silent.requests.length > 0);
    expect([(await call(gateway)).status, await gateway.stop('SIGTERM'), gateway.stderr]).toEqual([
      200,
      0,
      '',
    ]);
  });

  test('warns once that its collector is down, and serves on', async ({ expect }) => {
    const down = {
      OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${await freePort()}`,
      OTEL_EXPORTER_OTLP_TIMEOUT: '100',
    };
    const gateway = await world.addGateway({}, collector.env(down));
    await call(gateway);
    await gateway.waitFor(/could not be exported/);
    expect([(await call(gateway)).status, await gateway.stop()]).toEqual([200, 0]);
    expect(gateway.logs().filter(({ level }) => level === 'warn')).toMatchObject([
      { error: expect.stringContaining('ECONNREFUSED') },
    ]);
  });

  test('does not start with a protocol that it does not offer', async ({ expect }) => {
    const starting = world.addGateway({}, collector.env({ OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' }));
    await expect(starting).rejects.toThrow(/OTEL_EXPORTER_OTLP_PROTOCOL is "grpc".*http\/protobuf/);
  });

  /** prom-client loads OpenTelemetry's API in any case. */
  async function sdkLoadedWith(variables) {
    const folder = scratch();
    await (await world.addGateway({}, collector.env({ ...variables, NODE_V8_COVERAGE: folder }))).stop();
    return packagesLoaded(folder).filter((name) => /^@opentelemetry\/(?!api$)/.test(name));
  }

  test('with traces off loads nothing of the SDK', async ({ expect }) => {
    expect(await sdkLoadedWith({ OTEL_SDK_DISABLED: 'true' })).toEqual([]);
  });

  test('with traces on loads the SDK', async ({ expect }) => {
    expect(await sdkLoadedWith({})).toContain('@opentelemetry/sdk-trace');
  });
});

test('with traces off, traceparent passes as it was sent', async () => {
  const { headers } = callerSpan();
  expect((await call(world.gateways[0], headers)).json.headers).toMatchObject(headers);
});
