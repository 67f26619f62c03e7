import { once } from 'node:events';
import { WebSocket } from 'ws';
import { endingIn, formatExecQuery } from '../../../dist/protocol/channels.js';
import { until } from '../processes.js';

/** An interactive command, straight on an agent. A refusal rejects, with its `Status`. */
export async function openExec(agent, argv, { protocol = 'v5.channel.k8s.io', headers, ...query } = {}) {
  const url = `${agent.execUrl}/exec${formatExecQuery({ argv, ...query })}`;
  const webSocket = new WebSocket(url, protocol, { headers: headers ?? agent.headers });
  const messages = [];
  webSocket.on('message', (message) => messages.push(message));
  const bytes = (channel) =>
    Buffer.concat(messages.filter(([first]) => first === channel).map((message) => message.subarray(1)));
  const closed = new Promise((resolve) => webSocket.on('close', resolve));
  webSocket.on('unexpected-response', async (_request, response) =>
    webSocket.emit('error', JSON.parse(Buffer.concat(await response.toArray()))),
  );
  await once(webSocket, 'open');
  return {
    webSocket,
    messages,
    bytes,
    send: (channel, data) => webSocket.send(Buffer.concat([Buffer.of(channel), Buffer.from(data)])),
    waitFor: (pattern) => until(() => pattern.exec(bytes(1).toString()), 20_000),
    ending: closed.then(() => endingIn(bytes(3).toString())),
  };
}
