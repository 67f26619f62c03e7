import type { Server } from 'node:net';
import { join } from 'node:path';
import { z } from 'zod';
import { checked } from '../protocol/body.js';
import { agentRequestSchema, censusRequestSchema, variables } from '../protocol/commands.js';
import { agentMessageSchema } from '../protocol/exec.js';
import { decodeBatch, syncSchema } from '../protocol/sync.js';
import { clock } from '../support/clock.js';
import { atMost } from '../support/deadline.js';
import { listen } from '../support/listen.js';
import { ControlToken, Environment } from './environment.js';
import { Sessions } from './exec/sessions.js';
import { serveInteractiveExec } from './exec/websocket.js';
import { serveFiles } from './files/routes.js';
import { Tree } from './files/tree.js';
import { Output } from './logs/output.js';
import { logQuerySchema, sendLogs } from './logs/send.js';
import { serveLoopback } from './loopback.js';
import { type RestartResult, Supervisor, type SupervisorOptions } from './process/supervisor.js';
import { configureServer, createServer } from './server/server.js';
import { removeStaging } from './sync/disk.js';
import { Mounts } from './sync/mounts.js';
import { realDirectory, Workdir } from './sync/workdir.js';

const MIB = 1024 * 1024;
const FLUSH_MS = 1000;

const envSchema = z.strictObject({ env: variables, restart: z.boolean().nullish() });

export interface AgentOptions extends SupervisorOptions {
  readonly workdir: string;
  readonly tokenFile: string;
  readonly host: string;
  readonly port: number;
  readonly execPort: number;
}

export interface Agent {
  /** Passes it on to the command. */
  signal(signal: NodeJS.Signals): void;
  /** The code to exit with, once a signal has ended the command and all is closed. */
  readonly closed: Promise<number>;
}

export async function runAgent(argv: readonly string[], options: AgentOptions): Promise<Agent> {
  const root = realDirectory(options.workdir);
  if (root === undefined) throw new Error(`--workdir: ${options.workdir} is not a directory`);
  const token = new ControlToken(options.tokenFile);
  await token.read();
  const environment = new Environment(token);
  const output = new Output();
  if (root !== '/') for (const volume of new Mounts(root).volumes) await removeStaging(join(root, volume));
  const workdir = new Workdir(root, (message) => output.note(message));
  const supervisor = new Supervisor(argv, root, environment, output, options);
  const sessions = new Sessions(workdir, environment);

  const restartIf = async (wanted: boolean): Promise<RestartResult | { restarted: false }> =>
    wanted ? supervisor.restart() : { restarted: false };

  const control = createServer();
  configureServer(control, token, 16 * MIB);
  control.get('/logs', (request, reply) => {
    const query = checked(logQuerySchema, request.query);
    sendLogs(output, query, reply.hijack().raw);
  });
  control.get('/status', () => ({ ...supervisor.status(), ...workdir.current }));
  control.get('/runningz', (_request, reply) =>
    supervisor.status().running ? 'ok\n' : reply.code(503).send('the command is not running\n'),
  );
  control.post('/restart', () => supervisor.restart());
  control.post('/env', async (request) => {
    const { env, restart } = checked(envSchema, request.body);
    environment.update(env);
    return {
      phase: 'EnvUpdated',
      applied: Object.keys(env).sort(),
      ...(await restartIf(restart === true)),
    };
  });
  control.get<{ Querystring: { files?: string } }>('/sync', ({ query }) =>
    workdir.manifest(query.files !== 'false'),
  );
  control.post('/sync', async (request) => {
    if (Buffer.isBuffer(request.body)) {
      const refused = await workdir.applyBatch(decodeBatch(request.body));
      return { phase: 'Synced', agentID: workdir.agentID, refused };
    }
    const sync = checked(syncSchema, request.body);
    const changes = await workdir.sync(sync);
    const wanted = sync.restart === 'always' || (sync.restart === 'auto' && !supervisor.status().running);
    return { phase: 'Synced', ...changes, ...(await restartIf(wanted)) };
  });
  const files = serveFiles(control, new Tree(root, token, workdir));

  // A port of its own, so that no verb on the control port can reach it by a path.
  const exec = createServer();
  await serveInteractiveExec(exec, sessions.interactive);
  configureServer(exec, token, MIB);
  serveLoopback(exec, [control.server, exec.server]);
  exec.post('/exec', (request) => sessions.handle(checked(agentMessageSchema, request.body)));
  exec.post('/running', ({ body }) => sessions.interactive.census(checked(censusRequestSchema, body).end));
  exec.post('/commands', ({ body }) => sessions.interactive.handle(checked(agentRequestSchema, body)));

  await Promise.all([control.ready(), exec.ready()]);
  const { host } = options;
  const url = await listenAt(control.server, host, options.port, '--port');
  const execUrl = await listenAt(exec.server, host, options.execPort, '--exec-port');
  // Before the command starts, so that this is the first line on stdout and a whole one.
  const listening = { level: 'info', time: new Date(clock.wallTime()), url, execUrl, msg: 'listening' };
  output.mirrors.stdout.write(Buffer.from(`${JSON.stringify(listening)}\n`));
  supervisor.start();

  const closed = supervisor.finished.then(async (exitCode) => {
    // The exec port first, so that nothing starts behind the closing; the log last, for the command's last output.
    exec.server.close().closeAllConnections();
    await sessions.close();
    await atMost(FLUSH_MS, output.flushed());
    control.server.close().closeAllConnections();
    await atMost(FLUSH_MS, files.close());
    return exitCode;
  });
  return { signal: (signal) => supervisor.signal(signal), closed };
}

/** `::` is every address of either family, also on a kernel that has no IPv6. */
async function listenAt(server: Server, host: string, port: number, flag: string): Promise<string> {
  try {
    return `http://${await listen(server, { host, port }, flag)}`;
  } catch (error) {
    if (host !== '::') throw error;
    return listenAt(server, '0.0.0.0', port, flag);
  }
}
