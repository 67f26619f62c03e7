import { once } from 'node:events';
import { WebSocketServer } from 'ws';
import { until } from '../processes.js';
import { template } from './manifests.js';

export const V5 = 'v5.channel.k8s.io';
export const V4 = 'v4.channel.k8s.io';
export const SUCCESS = JSON.stringify({ status: 'Success' });
export const VIEW = '/apis/subresources.sluice.dev/v1alpha1/podviews/instances/proxy';

export const podPath = (app, rest) => `${VIEW}/api/v1/namespaces/default/pods/${app.name}${rest}`;

/** The usual Template, with interactive exec on its component. */
export function shellTemplate(name = 'shell') {
  const shell = template(name);
  shell.metadata.annotations['sluice.dev/interactive'] = 'main';
  return shell;
}

/** Gives a WebSocket, whose `messages` are kept, the means to speak in channels. */
function inChannels(socket) {
  return Object.assign(socket, {
    say: (channel, data = '') => socket.send(Buffer.concat([Buffer.of(channel), Buffer.from(data)])),
    heard: (channel) =>
      Buffer.concat(socket.messages.filter(([first]) => first === channel).map((each) => each.subarray(1))),
    /** The `Status` that it was closed with. */
    status: () => socket.closed.then(() => JSON.parse(socket.heard(3))),
  });
}

/** Exec WebSockets in `world`, and instances whose agent is played by the test. */
export function sessionsIn(world) {
  const open = async (path, options) =>
    inChannels(await world.openWebSocket(path, { protocols: [V5], ...options }));

  /** An instance of `shellTemplate`. `agents` has the workload's end of each session. */
  async function addScripted(options) {
    const app = await world.add({ template: 'shell', ...options });
    const server = new WebSocketServer({ noServer: true });
    app.agents = [];
    app.workload.handleUpgrade = (request, socket, head) =>
      server.handleUpgrade(request, socket, head, (agent) => {
        Object.assign(agent, { request, socket, messages: [] }).on('error', () => {});
        agent.closed = once(agent, 'close').catch(() => {});
        app.agents.push(inChannels(agent.on('message', (data) => agent.messages.push(data))));
      });
    return app;
  }

  /** Both ends of a new session. */
  async function connect(
    app,
    { path = app.at('/components/main/exec?command=sh&stdin=true'), ...options } = {},
  ) {
    const index = app.agents.length;
    const caller = await open(path, options);
    return { caller, agent: await until(() => app.agents[index]) };
  }

  return { open, addScripted, connect };
}
