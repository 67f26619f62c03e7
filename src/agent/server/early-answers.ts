import { PassThrough } from 'node:stream';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { clock } from '../../support/clock.js';

const LINGER_MS = 5000;

/**
 * Node may close the socket when an answer ends. With unread bytes that is a reset, which a caller who is
 * still sending sees in place of the answer (RFC 9112, section 9.6). So an early answer is sent whole at
 * once, but ends only when the rest of the request has been discarded, which may take `LINGER_MS`.
 */
export async function endAfterBody(
  { raw: request, headers }: FastifyRequest,
  reply: FastifyReply,
  payload: unknown,
): Promise<unknown> {
  const hasBody = headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0;
  if (!hasBody || request.complete || request.destroyed) return payload;

  const { socket } = request;
  const timer = clock.setTimeout(() => request.complete || socket.destroy(), LINGER_MS).unref();
  request.once('end', () => clock.clear(timer)).resume();
  if (typeof payload !== 'string') return payload;

  const answer = new PassThrough();
  answer.write(payload);
  request.once('end', () => answer.end());
  reply.header('content-length', Buffer.byteLength(payload));
  return answer;
}
