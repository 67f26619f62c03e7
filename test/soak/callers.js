import { randomBytes, randomInt, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { checksum } from '../support/gateway/workload.js';
import { BAD_TOKEN } from '../support/gateway/world.js';
import { WEBSOCKET_HEADERS } from '../support/net/frames.js';
import { head, openRaw } from '../support/net/http.js';
import { until } from '../support/processes.js';

const PATIENCE_MS = 8000;

/**
 * What callers do, by name. Each resolves with "ok" or a status, and rejects if it failed in a way
 * that a caller can see. A failure that a caller could not see is a violation.
 */
export function callers(world, violation) {
  const options = ({ name }, more) => ({
    headers: { 'X-Meant-For': name },
    signal: AbortSignal.timeout(PATIENCE_MS),
    ...more,
  });

  async function fetchChecked(tenant, rest, more) {
    const { status, headers, bytes } = await world.send(tenant.app.at(rest), options(tenant, more));
    if (status !== 200) return status;
    if (headers['x-instance'] !== tenant.name)
      violation(`${tenant.name} was answered by ${headers['x-instance']}`);
    if (headers['x-checksum'] !== checksum(bytes))
      violation(`a cut answer from ${tenant.name} looked complete`);
    return 'ok';
  }

  async function converse(tenant, verb, talk) {
    const socket = await world.openWebSocket(tenant.app.at(verb), options(tenant));
    const timer = setTimeout(() => socket.terminate(), PATIENCE_MS);
    return talk(socket, randomBytes(randomInt(1, 500_000))).finally(() => {
      clearTimeout(timer);
      socket.terminate();
    });
  }

  return {
    get: (tenant) => fetchChecked(tenant, '/api'),
    post: (tenant) => fetchChecked(tenant, '/api', { method: 'POST', body: randomBytes(randomInt(200_000)) }),
    stream: (tenant) => fetchChecked(tenant, '/log'),
    'bad token': async (tenant) => {
      const result = await fetchChecked(tenant, '/api', { token: BAD_TOKEN + randomUUID() });
      if (result === 'ok') violation('a bad token was served');
      return result === 401 ? 'ok' : result;
    },

    webSocket: (tenant) =>
      converse(tenant, '/proxy', async (socket, bytes) => {
        socket.send(bytes);
        await until(() => socket.messages.length > 0 || socket.readyState === socket.CLOSED);
        if (socket.messages.length === 0) return 'cut';
        if (!socket.messages[0].equals(bytes)) violation(`a WebSocket message to ${tenant.name} was changed`);
        return 'ok';
      }),

    tunnel: (tenant) =>
      converse(tenant, '/portforward', async (socket, bytes) => {
        socket.send(bytes);
        socket.send('eof');
        if ((await socket.closed).code !== 1000) return 'cut';
        const received = Buffer.concat(socket.messages.filter(Buffer.isBuffer));
        if (!received.equals(Buffer.concat([Buffer.from(tenant.name), bytes])))
          violation(`a tunnel to ${tenant.name} closed normally on wrong bytes`);
        return 'ok';
      }),

    async exec(tenant) {
      const nonce = randomUUID();
      const body = {
        action: 'run',
        timeoutSeconds: 5,
        argv: ['sh', '-c', 'echo $INSTANCE; printf $0 | sha256sum', nonce],
      };
      const { status, json } = await world.send(
        tenant.app.at('/components/main/exec'),
        options(tenant, { method: 'POST', body }),
      );
      if (json.state !== 'succeeded') return json.state ?? status;
      if (json.stdout !== `${tenant.name}\n${checksum(nonce)}  -\n`)
        violation(`a command in ${tenant.name} printed ${json.stdout}`);
      return 'ok';
    },

    /** Leaves within the head, while being authorized, within the body or within the answer; or never reads. */
    async vanish({ app, name }) {
      const request = (method, rest, headers) =>
        head(method, app.at(rest), world.tokens.owner, { 'X-Meant-For': name, ...headers });
      // A command whose agent has gone is rechecked until its timeout, and the default is longer than the soak waits.
      const run = JSON.stringify({ action: 'run', timeoutSeconds: 10, argv: ['sleep', '5'] });
      const texts = [
        request('GET', '/api').slice(0, 40),
        request('GET', '/log').repeat(3),
        request('GET', '/log?large'),
        `${request('POST', '/api', { 'Content-Length': 1000 })}half`,
        request('POST', '/components/main/exec', { 'Content-Length': run.length }) + run,
        request('GET', '/proxy', WEBSOCKET_HEADERS),
        request('GET', '/portforward', WEBSOCKET_HEADERS),
      ];
      const socket = (await openRaw(world.gateway.port)).pause();
      socket.write(texts[randomInt(texts.length)]);
      await sleep([0, 2, 20, 200, 3000][randomInt(5)]);
      if (randomInt(2) && !socket.destroyed) socket.resetAndDestroy();
      else socket.destroy();
      return 'ok';
    },
  };
}
