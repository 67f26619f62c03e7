// The chart's ServiceMonitor, alerts, dashboard and NetworkPolicy.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ALERTS } from '../support/cluster/alerts.js';
import { CHART, CHART_NAMESPACE, renderChart } from '../support/cluster/chart.js';
import { startClusterWorld, startSluiceCluster, stopAll } from '../support/cluster/cluster-world.js';
import { send } from '../support/net/http.js';
import { findProgram, run, scratch, write } from '../support/processes.js';

const ON = { enabled: true };
const SCRAPERS = [{ namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'monitoring' } } }];
const DASHBOARD = JSON.parse(readFileSync(join(CHART, 'files/dashboard.json'), 'utf8'));
const QUERIES = DASHBOARD.panels.flatMap(({ targets = [] }) => targets);

/** The objects by `Kind/name`. */
async function render(values) {
  const objects = await renderChart('edge', values);
  return Object.fromEntries(objects.map((object) => [`${object.kind}/${object.metadata.name}`, object]));
}

async function promtool(command, content) {
  const file = write(scratch(), 'input.json', content);
  const { code, stdout, stderr } = await run(findProgram('promtool'), [command, 'rules', file]);
  return code === 0 ? 'passed' : stdout + stderr;
}

let objects;
beforeAll(async () => {
  const labels = { release: 'prometheus' };
  objects = await render({
    monitoring: { serviceMonitor: { ...ON, labels }, prometheusRule: { ...ON, labels }, dashboard: ON },
    networkPolicy: { ...ON, scrapers: SCRAPERS },
  });
});
const podTemplate = () => objects['Deployment/edge-sluice'].spec.template;
const portNamed = (name) => podTemplate().spec.containers[0].ports.find((port) => port.name === name);
const allowing = (name) => [{ protocol: 'TCP', port: portNamed(name).containerPort }];

describe.concurrent('the chart', () => {
  test.each([
    ['by default', {}],
    ['with the values of an older chart', { monitoring: null, networkPolicy: null }],
  ])('makes none of these %s', async (_title, values) => {
    expect(Object.keys(await render(values)).join()).not.toMatch(
      /Monitor|Prometheus|dashboard|NetworkPolicy/,
    );
  });

  test('has Prometheus scrape the admin port of the Service’s Pods', () => {
    const { selector, endpoints } = objects['ServiceMonitor/edge-sluice'].spec;
    expect(objects['Service/edge-sluice'].metadata.labels).toMatchObject(selector.matchLabels);
    expect(endpoints).toEqual([{ targetPort: portNamed('admin').name, path: '/metrics', interval: '30s' }]);
  });

  test('puts the admin port in no Service', () => {
    const services = Object.values(objects).filter(({ kind }) => kind === 'Service');
    expect(services.flatMap(({ spec }) => spec.ports).map(({ targetPort }) => targetPort)).toEqual([
      'gateway',
    ]);
  });

  test.each(['ServiceMonitor', 'PrometheusRule'])('gives the %s the labels to be found by', (kind) => {
    expect(objects[`${kind}/edge-sluice`].metadata.labels.release).toBe('prometheus');
  });

  test('gives Grafana’s sidecar the dashboard', () => {
    const { metadata, data } = objects['ConfigMap/edge-sluice-dashboard'];
    expect([metadata.labels.grafana_dashboard, JSON.parse(data['sluice.json'])]).toEqual(['1', DASHBOARD]);
  });

  test('lets anyone reach the gateway’s port and only scrapers the admin port, and leaves egress alone', () => {
    expect(objects['NetworkPolicy/edge-sluice'].spec).toEqual({
      podSelector: objects['Deployment/edge-sluice'].spec.selector,
      policyTypes: ['Ingress'],
      ingress: [{ ports: allowing('gateway') }, { ports: allowing('admin'), from: SCRAPERS }],
    });
  });

  test('closes the admin port if there is no scraper', async () => {
    const { spec } = (await render({ monitoring: null, networkPolicy: ON }))['NetworkPolicy/edge-sluice'];
    expect(spec.ingress).toEqual([{ ports: allowing('gateway') }]);
  });

  test('takes another selector for the alerts, and leaves out those that are named', async () => {
    const without = ALERTS.map(({ alert }) => alert).filter((name) => name !== 'SluiceWatchNotLive');
    const rendered = await render({
      monitoring: { prometheusRule: { ...ON, selector: 'app="a"', without } },
    });
    expect(rendered['PrometheusRule/edge-sluice'].spec.groups[0].rules.map(({ expr }) => expr)).toEqual([
      'sluice_watch_live{app="a"} == 0',
    ]);
  });

  test.each([
    ['a policy that keeps Prometheus out', { serviceMonitor: ON }, ON, /networkPolicy\.scrapers/],
    ['a scraper that selects nothing', {}, { ...ON, scrapers: [{}] }, /scrapers/],
    ['an unknown alert', { prometheusRule: { ...ON, without: ['Down'] } }, {}, /no alert "Down"/],
    ['an interval with no unit', { serviceMonitor: { interval: '30' } }, {}, /interval/],
    ['an unknown key', { dashboards: ON }, {}, /dashboards/],
  ])('refuses %s', async (_title, monitoring, networkPolicy, cause) => {
    await expect(render({ monitoring, networkPolicy })).rejects.toThrow(cause);
  });
});

describe.concurrent('the alerts', () => {
  // One sample a minute, for half an hour. A fault begins after ten minutes.
  const [STEADY, RISING, BEGINS, BLIP] = ['3x30', '0+60x30', '0x10 1+1x20', '0x10 1x20'];
  const HEALTHY = {
    'up{}': '1x30',
    'sluice_api_calls_total{code="200"}': RISING,
    'sluice_api_calls_total{code="403"}': RISING,
    'sluice_api_calls_total{code="none"}': STEADY,
    'sluice_requests_total{code="500",step=""}': RISING,
    'sluice_requests_total{code="503",step="relay"}': RISING,
    'sluice_requests_total{code="404",step="contract"}': RISING,
    'sluice_requests_total{code="409",step="resolve"}': RISING,
    'sluice_requests_total{code="500",step="relay"}': STEADY,
    'sluice_requests_total{code="429",step="limit"}': BLIP,
    'sluice_activity_failures_total{}': BLIP,
    'sluice_suspension_failures_total{}': BLIP,
    'sluice_wake_failures_total{}': STEADY,
    'sluice_watch_live{resource="pods"}': '1x10 0 0 1x18',
    'nodejs_eventloop_lag_p99_seconds{}': '0.01x10 0.5 0.01x19',
  };
  const FAULTS = [
    ['SluiceDown', 'up{}', '1x10 0x20'],
    ['SluiceDown', 'up{}', '1x10 stale'],
    ['SluiceApiServerFailing', 'sluice_api_calls_total{code="none"}', BEGINS],
    ['SluiceApiServerFailing', 'sluice_api_calls_total{code="429"}', BEGINS],
    ['SluiceApiServerFailing', 'sluice_api_calls_total{code="503"}', BEGINS],
    ['SluiceCannotReadTemplates', 'sluice_requests_total{code="503",step="contract"}', BEGINS],
    ['SluiceWakesFailing', 'sluice_wake_failures_total{}', BLIP],
    ['SluiceSuspensionsFailing', 'sluice_suspension_failures_total{}', BEGINS],
    ['SluiceActivityNotWritten', 'sluice_activity_failures_total{}', BEGINS],
    ['SluiceWatchNotLive', 'sluice_watch_live{resource="pods"}', '1x10 0x20'],
    ['SluiceAtLimit', 'sluice_requests_total{code="429",step="limit"}', BEGINS],
    ['SluiceConfinementRefusals', 'sluice_requests_total{code="409",step="confine"}', BEGINS],
    ['SluiceInternalError', 'sluice_requests_total{code="500",step="relay"}', BEGINS],
    ['SluiceInternalError', 'sluice_requests_total{code="500",step="parse"}', '_x10 1x20'],
    ['SluiceReplicaSaturated', 'nodejs_eventloop_lag_p99_seconds{}', '0.01x10 0.2x20'],
  ];

  /** As the ServiceMonitor labels them. */
  const scraped = (samples, namespace = CHART_NAMESPACE) =>
    Object.entries(samples).map(([series, values]) => ({
      series: series.replace('{', `{namespace="${namespace}",job="edge-sluice",`),
      values,
    }));

  /** Passes if just these alerts fire at some time after the first eight minutes. */
  function testRules(series, alerts) {
    const check = {
      expr: 'group by (alertname) (last_over_time(ALERTS{alertstate="firing"}[22m]))',
      eval_time: '30m',
      exp_samples: alerts.map((alert) => ({ labels: `{alertname="${alert}"}`, value: 1 })),
    };
    return promtool('test', {
      rule_files: [write(scratch(), 'rules.json', objects['PrometheusRule/edge-sluice'].spec)],
      tests: [{ interval: '1m', input_series: series, promql_expr_test: [check] }],
    });
  }

  test('are valid', async () => {
    expect(await promtool('check', objects['PrometheusRule/edge-sluice'].spec)).toBe('passed');
  });

  test('are quiet through callers’ mistakes, workloads’ errors and brief faults', async () => {
    expect(await testRules(scraped(HEALTHY), [])).toBe('passed');
  });

  test('are quiet about another release’s faults', async () => {
    const faults = Object.fromEntries(FAULTS.map(([, series, values]) => [series, values]));
    expect(await testRules([...scraped(HEALTHY), ...scraped(faults, 'other')], [])).toBe('passed');
  });

  test.each(FAULTS)('%s alone fires when %s is %s', async (alert, series, values) => {
    expect(await testRules(scraped({ ...HEALTHY, [series]: values }), [alert])).toBe('passed');
  });

  test('each have a fault here', () => {
    expect(new Set(FAULTS.map(([alert]) => alert))).toEqual(new Set(ALERTS.map(({ alert }) => alert)));
  });
});

test('the dashboard’s queries are valid', async () => {
  const rules = QUERIES.map(({ expr }, index) => ({
    record: `query_${index}`,
    expr: expr.replaceAll('$__rate_interval', '2m'),
  }));
  expect(await promtool('check', { groups: [{ name: 'dashboard', rules }] })).toBe('passed');
});

describe('on a cluster', () => {
  const TARGET_LABELS = ['namespace', 'job', 'instance'];
  /** The names of each metric's labels. Prometheus itself adds `up`. */
  const exposed = new Map([['up', []]]);
  const matches = (text, pattern) => [...text.matchAll(pattern)].map(([, found]) => found);
  const labelsIn = (text) => matches(text, /(\w+)(?:=|!=|=~|!~)"/g);
  let cluster;
  let world;

  beforeAll(async () => {
    cluster = await startSluiceCluster();
    world = await startClusterWorld(cluster, { kubernetes: { watch: true }, limits: { headSeconds: 1 } });
    // A series with labels appears only once there is something to count.
    await world.send((await world.add()).at('/api/'));
    await send(world.gateway.url, '/', { headers: { 'Content-Length': 'x' } });
    const silent = connect(world.gateway.port, '127.0.0.1');
    await once(silent.resume(), 'close');
    const { text } = await send(world.gateway.adminUrl, '/metrics');
    for (const [line, name] of text.matchAll(/^(\w+).*/gm)) exposed.set(name, labelsIn(line));
  });
  afterAll(() => stopAll(world, cluster));

  /** The metrics and labels that a query names and the gateway lacks. */
  function unknownIn({ expr, legendFormat = '' }) {
    const selectors = [...expr.matchAll(/(\w+)\{(.*?)\}/g)];
    const grouped = matches(expr, /by \((.*?)\)/g).flatMap((list) => list.split(', '));
    const shown = matches(legendFormat, /\{\{(\w+)\}\}/g);
    if (selectors.length === 0) return [expr];
    return selectors.flatMap(([, metric, matchers]) => {
      if (!exposed.has(metric)) return [metric];
      return [...labelsIn(matchers), ...grouped, ...shown]
        .filter((label) => ![...TARGET_LABELS, ...exposed.get(metric)].includes(label))
        .map((label) => `${metric}{${label}}`);
    });
  }

  test.each([
    ['alerts name', ALERTS],
    ['dashboard names', QUERIES],
  ])('a gateway has every metric and label that the %s', (_title, queries) => {
    expect(queries.flatMap(unknownIn)).toEqual([]);
  });

  test('the API server takes the NetworkPolicy and the dashboard’s ConfigMap', async () => {
    const items = [objects['NetworkPolicy/edge-sluice'], objects['ConfigMap/edge-sluice-dashboard']];
    const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
    expect((await cluster.kubectl(['create', '-f', '-'], { input })).match(/created/g)).toHaveLength(2);
  });
});
