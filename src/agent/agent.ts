import { z } from 'zod';
import { checked, text } from '../contract/body.js';
import { agentMessageSchema } from '../contract/exec-protocol.js';
import { listen } from '../support/listen.js';
import { ControlToken, Environment } from './environment.js';
import { logQuerySchema, sendLogs } from './logs.js';
import { createAgentServer } from './server.js';
import { Sessions } from './sessions.js';
import { Supervisor } from './supervisor.js';
import { realDirectory, syncSchema, Workspace } from './workspace.js';

const MIB = 1024 * 1024;
const MAX_VARIABLES = 1000;

const envSchema = z.strictObject({
  env: z
    .record(z.string(), z.unknown())
    .refine((env) => Object.keys(env).length <= MAX_VARIABLES, `must have at most ${MAX_VARIABLES} variables`)
    .pipe(z.record(z.string().regex(/^[A-Za-z_]\w{0,255}$/), text(64 * 1024))),
  restart: z.boolean().nullish(),
});

export interface AgentOptions {
  readonly workdir: string;
  readonly tokenFile: string;
  readonly host: string;
  readonly port: number;
  readonly execPort: number;
}

export interface Agent {
  readonly url: string;
  readonly execUrl: string;
  /** Also ends the command and every exec session. */
  close(): Promise<void>;
}

export async function runAgent(argv: readonly string[], options: AgentOptions): Promise<Agent> {
  const root = realDirectory(options.workdir);
  if (root === undefined) throw new Error(`--workdir: ${options.workdir} is not a directory`);
  const token = new ControlToken(options.tokenFile);
  await token.read();
  const environment = new Environment(token);
  const workspace = new Workspace(root);
  const supervisor = new Supervisor(argv, root, environment);
  const sessions = new Sessions(workspace, environment);

  const restartIf = async (wanted: boolean): Promise<boolean> => {
    if (wanted) await supervisor.restart();
    return wanted;
  };

  const control = createAgentServer(token, 16 * MIB);
  control.get('/logs', (request, reply) => {
    const query = checked(logQuerySchema, request.query);
    sendLogs(supervisor.log, query, reply.hijack().raw);
  });
  control.get('/status', () => ({ ...supervisor.status(), ...workspace.current }));
  control.post('/restart', async () => ({ restarted: await restartIf(true) }));
  control.post('/env', async (request) => {
    const { env, restart } = checked(envSchema, request.body);
    environment.update(env);
    return {
      phase: 'EnvUpdated',
      applied: Object.keys(env).sort(),
      restarted: await restartIf(restart === true),
    };
  });
  control.post('/sync', async (request) => {
    const sync = checked(syncSchema, request.body);
    const changes = await workspace.sync(sync);
    const wanted = sync.restart === 'always' || (sync.restart === 'auto' && !supervisor.status().running);
    return { phase: 'Synced', ...changes, restarted: await restartIf(wanted) };
  });

  // A port of its own, so that no verb on the control port can reach it by a path.
  const exec = createAgentServer(token, MIB);
  exec.post('/exec', (request) => sessions.handle(checked(agentMessageSchema, request.body)));

  await Promise.all([control.ready(), exec.ready()]);
  const { host } = options;
  const url = `http://${await listen(control.server, { host, port: options.port }, '--port')}`;
  const execUrl = `http://${await listen(exec.server, { host, port: options.execPort }, '--exec-port')}`;
  await supervisor.restart();

  const close = async (): Promise<void> => {
    // The exec port first, so that nothing starts behind the closing; the log last, for the command's last words.
    exec.server.close().closeAllConnections();
    await Promise.all([supervisor.close(), sessions.close()]);
    control.server.close().closeAllConnections();
  };
  return { url, execUrl, close };
}
