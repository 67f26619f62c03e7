import { type IncomingMessage, type Server, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { WebSocketServer } from 'ws';
import { z } from 'zod';
import { messageOf, Refusal } from '../../contract/refusal.js';
import { checked, relativePath, text } from '../../protocol/body.js';
import { EXEC_PROTOCOLS, parseExecQuery } from '../../protocol/channels.js';
import type { ControlToken } from '../environment.js';
import { loadPty } from '../process/terminal.js';
import { checkToken, MAX_HEAD_BYTES } from '../server/server.js';
import type { Sessions } from './sessions.js';

const MAX_MESSAGE_BYTES = 4 * 1024 * 1024;
const KEEP_ALIVE_MS = 30_000;

const querySchema = z.object({
  command: z.array(text(MAX_HEAD_BYTES)).refine(([program]) => Boolean(program), 'must start with a program'),
  workdir: relativePath(256).default('.'),
});

/** `GET /exec`: a WebSocket in Kubernetes' channel protocols. */
export function acceptExecUpgrades(server: Server, token: ControlToken, sessions: Sessions): void {
  const options = {
    noServer: true,
    clientTracking: false,
    maxPayload: MAX_MESSAGE_BYTES,
    // The close waits behind megabytes in kernel buffers, which a slow reader must be given time for.
    closeTimeout: 60 * 60_000,
    handleProtocols: (offered: Set<string>) => EXEC_PROTOCOLS.find((name) => offered.has(name)) ?? false,
  };
  const webSockets = new WebSocketServer(options);

  const accept = async (request: IncomingMessage, socket: Socket, head: Buffer): Promise<void> => {
    await checkToken(token, request.headers);
    const [, query] = /^\/exec(\?.*|)$/s.exec(request.url ?? '') ?? [];
    if (query === undefined) throw new Refusal(404, 'parse', 'the agent has no such route');
    if (!options.handleProtocols(new Set(request.headers['sec-websocket-protocol']?.split(/\s*,\s*/))))
      throw new Refusal(400, 'method', `offer the subprotocol ${EXEC_PROTOCOLS.join(' or ')}`);
    const { argv, stdin, tty, workdir: asked } = parseExecQuery(query);
    const { workdir } = checked(querySchema, { command: argv, workdir: asked });
    const spawnPty = tty ? await loadPty() : undefined;
    const start = sessions.admitInteractive({ argv, stdin, spawnPty }, workdir);
    webSockets.handleUpgrade(request, socket.setKeepAlive(true, KEEP_ALIVE_MS), head, start);
  };

  server.on('upgrade', (request: IncomingMessage, socket: Socket, head: Buffer) => {
    socket.on('error', () => {});
    accept(request, socket, head).catch((error: unknown) =>
      refuse(socket, error instanceof Refusal ? error : new Refusal(500, 'relay', messageOf(error))),
    );
  });
}

function refuse(socket: Socket, refusal: Refusal): void {
  const body = refusal.body();
  const head = [
    `HTTP/1.1 ${refusal.code} ${STATUS_CODES[refusal.code]}`,
    'Content-Type: application/json',
    `Content-Length: ${Buffer.byteLength(body)}`,
    'Connection: close',
  ];
  socket.end(`${head.join('\r\n')}\r\n\r\n${body}`, () => socket.destroy());
}
