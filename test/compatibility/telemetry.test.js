import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { follow, send } from '../support/net/http.js';
import { startSluice, write } from '../support/processes.js';
import { startApiServer } from './api-server.js';
import { askForHead, install, tokenOf } from './installation.js';
import { atLeast, fixture, RELEASES } from './releases.js';

/** The type of a metric, and the labels of each of its series. */
function metricIn(exposition, name) {
  const series = exposition.matchAll(new RegExp(`^${name}(?:_bucket)?(\\{.*\\})? `, 'gm'));
  const labelsIn = (text) =>
    Object.fromEntries([...text.matchAll(/(\w+)="(.*?)"/g)].map((match) => match.slice(1)));
  return {
    type: new RegExp(`^# TYPE ${name} (\\w+)$`, 'm').exec(exposition)?.[1],
    series: [...series].map(([, labels = '']) => labelsIn(labels)),
  };
}

/** Makes a call of records.yaml, ends it, and gives its X-Request-Id. */
async function requestIdOf(url, { request, webSocket, leave }) {
  if (webSocket) {
    const socket = new WebSocket(url + webSocket.path, {
      headers: { Authorization: `Bearer ${tokenOf('owner')}` },
    });
    const [[response]] = await Promise.all([once(socket, 'upgrade'), once(socket, 'open')]);
    socket.close();
    return response.headers['x-request-id'];
  }
  const response = await askForHead(url, request);
  const body = follow(response);
  if (leave) body.stop();
  await body.ending;
  return response.headers['x-request-id'];
}

describe.each(RELEASES)('%s', (release) => {
  const records = Object.entries(fixture(release, 'records.yaml'));
  const ids = new Map();
  let installation;
  let apiServer;
  let gateway;
  let onKcp;
  let adminUrls;
  const lines = () =>
    gateway.stdout
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));

  beforeAll(async () => {
    installation = await install(release);
    apiServer = await startApiServer(installation);
    const plain = readFileSync(join(installation.folder, 'config/plain.yaml'));
    const config = write(installation.folder, 'config/reads.yaml', `${plain}records: { reads: true }\n`);
    // A process, because the form of a log line is the command's.
    gateway = startSluice(['serve', '--config', config]);
    onKcp = await installation.serve('config/kcp.yaml');
    const { url, adminUrl } = JSON.parse((await gateway.waitFor(/^.*"listening".*\n/m))[0]);
    adminUrls = [adminUrl, onKcp.adminUrl];

    for (const [name, call] of records) ids.set(name, await requestIdOf(call.kcp ? onKcp.url : url, call));
  });
  afterAll(async () => {
    await Promise.all([gateway.stop(), installation.stop()]);
    apiServer.stop();
  });

  test('a log line says where the gateway listens', () => {
    const where = { url: expect.any(String), adminUrl: expect.any(String), config: expect.any(String) };
    expect(lines()).toEqual(atLeast([{ msg: 'listening', ...where }]));
  });

  test.each(records)('%s is recorded with its fields', async (name, { record }) => {
    const recorded = () =>
      [...lines(), ...onKcp.lines].find(({ msg, id }) => msg === 'access' && id === ids.get(name));
    await expect.poll(recorded).toEqual(atLeast(record));
  });

  test.each(Object.entries(fixture(release, 'metrics.yaml')))(
    '%s has its type and labels',
    async (name, metric) => {
      const scrape = async () => {
        const answers = await Promise.all(adminUrls.map((url) => send(url, '/metrics')));
        return metricIn(answers.map(({ text }) => text).join('\n'), name);
      };
      await expect.poll(scrape).toEqual(atLeast(metric));
    },
  );
});
