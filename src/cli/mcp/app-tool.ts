import type { IncomingHttpHeaders } from 'node:http';
import { z } from 'zod';
import type { Client } from '../../client/client.js';
import { isFromApiServer, SluiceError } from '../../client/errors.js';
import type { Located } from '../../client/offers.js';
import type { CallOptions } from '../../client/rest-client.js';
import { isRead } from '../../contract/permission.js';
import { isForGateway } from '../proxy/headers.js';
import { checkTarget, locationAt } from '../proxy/targets.js';
import {
  cutNote,
  type Encoding,
  encoding,
  fromWholeCharacter,
  isText,
  MAX_BYTES,
  roomFor,
  Tail,
  toWholeCharacter,
} from './output.js';
import { READS, type Result, RUNS, type Tool, timeLimit, timeoutSeconds, tool } from './tool.js';

const OF_THE_CONNECTION = ['connection', 'keep-alive', 'transfer-encoding', 'date'];
/** Only for resolving a relative `Location`. */
const ORIGIN = 'http://app.invalid';

interface Answer {
  readonly status: number | undefined;
  readonly headers: IncomingHttpHeaders;
  /** Whether the body's end never came. */
  readonly isUnfinished: boolean;
}

export function appTool(client: Client, offer: Located, methods: readonly string[]): Tool {
  const method = z.enum(methods);
  return tool(
    'call_app',
    {
      title: 'Call the app',
      description: `Sends an HTTP request to the workload's app. Gives the answer's status, its headers and the last ${MAX_BYTES / 1024} KiB of its body. It follows no redirect.`,
      annotations: methods.every((each) => isRead(each, undefined)) ? READS : RUNS,
      input: {
        path: z.string().startsWith('/').default('/').describe('With any query, such as /api/items?limit=5'),
        method: methods.includes('GET') ? method.default('GET') : method,
        headers: z
          .record(z.string(), z.string())
          .default({})
          .describe('Authorization and Host cannot be set. With a body, Content-Type is JSON by default.'),
        body: z.string().optional(),
        encoding: encoding.describe("How to give the answer's body. Use base64 if it is not text."),
        timeoutSeconds: timeoutSeconds().describe('When to stop reading the answer.'),
      },
    },
    async ({ path, method, body, ...given }, canceled) => {
      const target = path.replace(/#.*/s, '').replace(/[^!-~]/gu, encodeURIComponent);
      checkTarget(target);
      const headers = headersOf(given.headers);
      if (body !== undefined) headers['content-type'] ??= 'application/json';
      const limit = timeLimit(given.timeoutSeconds, canceled);
      const kept = new Tail(roomFor(given.encoding));
      limit.start();
      try {
        const answer = await call(
          client,
          offer,
          target,
          { method, headers, body, signal: limit.signal },
          kept,
        );
        const shown = showBody(kept, answer, given.encoding);
        const why = limit.hasExpired() ? `had not ended after ${given.timeoutSeconds} s` : 'was cut short';
        const unfinished = answer.isUnfinished && `This is NOT the body's end: the answer ${why}.`;
        const head = [`HTTP ${answer.status}`, unfinished, ...shown.head];
        return { head: [...head, ...headerLines(answer.headers, offer.verb, target)], body: shown.body };
      } catch (error) {
        limit.signal.throwIfAborted();
        throw error;
      } finally {
        limit.clear();
      }
    },
  );
}

function headersOf(given: Record<string, string>): Record<string, string> {
  const entries = Object.entries(given).map(([name, value]) => [name.toLowerCase(), value] as const);
  const refused = entries.find(([name]) => !isForGateway(name) || name === 'content-length');
  if (refused)
    throw new Error(`the header "${refused[0]}" is Sluice's to set, and cannot be sent to the app`);
  return Object.fromEntries(entries);
}

/** The app's own error status is an answer like any other. A refusal on the way to it is thrown. */
async function call(
  client: Client,
  { ref, verb }: Located,
  target: string,
  options: CallOptions,
  body: Tail,
): Promise<Answer> {
  try {
    const response = await client.call(ref, verb + target, options);
    response.on('data', (chunk: Buffer) => body.add(chunk)).on('error', () => {});
    await new Promise((resolve) => response.on('close', resolve));
    return { status: response.statusCode, headers: response.headers, isUnfinished: !response.complete };
  } catch (error) {
    if (!(error instanceof SluiceError) || !error.answer || error.step !== undefined) throw error;
    const { status, answer } = error;
    if (isFromApiServer(error)) throw error;
    body.add(answer.body);
    return { status, headers: answer.headers, isUnfinished: answer.truncated };
  }
}

function showBody(kept: Tail, { isUnfinished }: Answer, wanted: Encoding): Result {
  if (wanted === 'base64') return { head: [cutNote(kept.cutBytes)], body: kept.bytes.toString('base64') };
  const { bytes, cutBytes } = fromWholeCharacter(kept);
  const whole = isUnfinished ? toWholeCharacter(bytes) : bytes;
  if (isText(whole)) return { head: [cutNote(cutBytes)], body: whole.toString() };
  return { head: [`The body is ${cutBytes + bytes.length} bytes that are not UTF-8 text. It is not shown.`] };
}

function headerLines(headers: IncomingHttpHeaders, verb: string, target: string): string[] {
  // The gateway has made a `Location` relative to the verb, and a model needs a path that it can call.
  const asPath = (location: string): string =>
    locationAt('', location, `${ORIGIN}/${verb}${target}`, `/${verb}`);
  return Object.entries(headers)
    .filter(([name]) => !OF_THE_CONNECTION.includes(name))
    .flatMap(([name, values = []]) =>
      [values].flat().map((value) => `${name}: ${name === 'location' ? asPath(value) : value}`),
    );
}
