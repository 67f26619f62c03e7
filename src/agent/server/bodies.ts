import type { Readable } from 'node:stream';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { Refusal } from '../../contract/refusal.js';
import { parseJson } from '../../protocol/body.js';
import { BATCH_TYPE } from '../../protocol/sync-format.js';
import { ByteCollector } from '../../support/byte-collector.js';
import { clock } from '../../support/clock.js';

/** A body that stalls gives its bytes back after this long. */
const BODY_TIMEOUT_MS = 5 * 60_000;
/** How many bodies of the largest size a port may hold at once. */
const MAX_FULL_BODIES = 4;
/** A body this small is always taken, so that uploads cannot keep out a restart or a cancel. */
const SMALL_BYTES = 4096;
/** Room is made for a whole body once it is within this factor of what has come, so a head alone costs nothing. */
const MAX_RESERVE_FACTOR = 16;

/** Reads every body but a sync's batch as JSON, whatever the Content-Type says, since `curl -d` calls JSON a form. */
export function acceptJsonBodies(app: FastifyInstance, maxBytes: number): void {
  const held = new WeakMap<FastifyRequest, number>();
  let total = 0;

  const read = (request: FastifyRequest, payload: Readable): Promise<Buffer> =>
    new Promise((resolve, reject) => {
      const body = new ByteCollector();
      const declared = Number(request.headers['content-length'] ?? 0);
      const refuse = (refusal: Refusal): void => {
        clock.clear(timer);
        payload.off('data', take);
        reject(refusal);
      };
      const tooSlow = (): void => refuse(new Refusal(408, 'parse', 'the body came too slowly'));
      const timer = clock.setTimeout(tooSlow, BODY_TIMEOUT_MS).unref();
      const tooLarge = (): void => refuse(new Refusal(413, 'parse', `the body is over ${maxBytes} bytes`));
      const take = (chunk: Buffer): void => {
        const length = body.length + chunk.length;
        if (length > maxBytes) {
          tooLarge();
        } else if (length > SMALL_BYTES && total + chunk.length > MAX_FULL_BODIES * maxBytes) {
          refuse(new Refusal(429, 'limit', 'the agent is busy with other large requests; try again'));
        } else {
          if (length * MAX_RESERVE_FACTOR >= declared) body.reserve(declared);
          body.append(chunk);
          held.set(request, length);
          total += chunk.length;
        }
      };
      payload.on('data', take).on('end', () => {
        clock.clear(timer);
        resolve(body.bytes());
      });
      payload.on('error', () => refuse(new Refusal(400, 'parse', 'the body was cut short')));
      if (declared > maxBytes) tooLarge();
    });

  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', async (request: FastifyRequest, payload: Readable) => {
    const body = await read(request, payload);
    if (request.headers['content-type'] === BATCH_TYPE && request.routeOptions.url === '/sync') return body;
    return body.length > 0 ? parseJson(body) : undefined;
  });
  // Not when the caller leaves: a sync that waits for its turn still holds its body.
  app.addHook('onSend', async (request) => {
    total -= held.get(request) ?? 0;
    held.delete(request);
  });
}
