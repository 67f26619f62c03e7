import { fastifyWebsocket } from '@fastify/websocket';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import type { WebSocket } from 'ws';
import { z } from 'zod';
import { Refusal } from '../../contract/refusal.js';
import { checked, relativePath, text } from '../../protocol/body.js';
import { EXEC_PROTOCOLS, parseExecQuery } from '../../protocol/channels.js';
import { agentSessionSchema } from '../../protocol/commands.js';
import { COMMAND_HEADER, fromHeader, RESUMABLE_PROTOCOL } from '../../protocol/resumable.js';
import { CLOSE } from '../../protocol/tunnel.js';
import { loadPty } from '../process/terminal.js';
import { boundHandshakes, endHandshake } from '../server/handshakes.js';
import { MAX_HEAD_BYTES } from '../server/server.js';
import type { Commands } from './commands.js';

const PROTOCOLS = [RESUMABLE_PROTOCOL, ...EXEC_PROTOCOLS];

const options = {
  clientTracking: false,
  maxPayload: 4 * 1024 * 1024,
  // The close waits behind megabytes in kernel buffers, which a slow reader must be given time for.
  closeTimeout: 60 * 60_000,
  handleProtocols: (offered: Set<string>) => PROTOCOLS.find((name) => offered.has(name)) ?? false,
};

const querySchema = z.object({
  command: z.array(text(MAX_HEAD_BYTES)).refine(([program]) => Boolean(program), 'must start with a program'),
  workdir: relativePath(256).default('.'),
});

/** `GET /exec`: a WebSocket in Kubernetes' channel protocols. */
export async function serveInteractiveExec(app: FastifyInstance, commands: Commands): Promise<void> {
  // The default would cut the connection, and the caller might not get the close code.
  await app.register(fastifyWebsocket, { options, errorHandler: (_error, ws) => ws.close(CLOSE.error) });
  boundHandshakes(app);

  const admitted = new WeakMap<FastifyRequest, (webSocket: WebSocket) => void>();
  app.get(
    '/exec',
    {
      websocket: true,
      // `done` starts the command in the same tick, so no other request can take its place under the limit.
      preHandler: (request, _reply, done) => {
        parse(request, commands)
          .then((admit) => {
            admitted.set(request, admit());
            done();
          })
          .catch(done);
      },
    },
    (webSocket, request) => {
      endHandshake(request);
      admitted.get(request)?.(webSocket);
    },
  );
}

async function parse(
  { headers, url }: FastifyRequest,
  commands: Commands,
): Promise<() => (webSocket: WebSocket) => void> {
  const protocol = options.handleProtocols(new Set(headers['sec-websocket-protocol']?.split(/\s*,\s*/)));
  if (!protocol) throw new Refusal(400, 'method', `offer the subprotocol ${EXEC_PROTOCOLS.join(' or ')}`);
  const session =
    protocol === RESUMABLE_PROTOCOL
      ? checked(agentSessionSchema, fromHeader(String(headers[COMMAND_HEADER])))
      : undefined;
  if (session?.request?.id) return () => commands.admitAttach(session);
  const { argv, stdin, tty, workdir } = parseExecQuery(url.replace(/^[^?]*/, ''));
  const query = checked(querySchema, { command: argv, workdir });
  const { env, size, waitsForOutput } = session?.request ?? {};
  const spawnPty = tty ? await loadPty() : undefined;
  const start = { argv, stdin, workdir: query.workdir, spawnPty, env, size, waitsForOutput };
  return () => commands.admitStart(start, session);
}
