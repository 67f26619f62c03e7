import { follow } from './http.js';
import { startTcp } from './tcp.js';

/** An instance that serves HTTP, WebSockets and TCP. */
export async function addStreamingApp(world, options) {
  const workload = await world.workload();
  workload.tcpPort = (await startTcp(world)).port;
  return world.add({ backends: [workload], ...options });
}

/** A log follow, a WebSocket and a tunnel. */
export async function openStreams(world, app, options) {
  const log = follow(await world.open(app.at('/log'), options));
  const webSocket = await world.openWebSocket(app.at('/proxy'), options);
  const tunnel = await world.openWebSocket(app.at('/portforward'), options);
  const logSource = app.workload.log;
  return {
    ended: Promise.all([log.ending, webSocket.closed, tunnel.closed]),
    /** Sends `text` along each, and gives a function that tells whether it has arrived on all. */
    probe(text) {
      logSource.write(text);
      for (const socket of [webSocket, tunnel]) socket.send(Buffer.from(text));
      return () =>
        [log.text, webSocket.messages.join(), tunnel.messages.join()].every((heard) => heard.includes(text));
    },
    close() {
      log.stop();
      for (const socket of [webSocket, tunnel]) socket.terminate();
    },
  };
}
