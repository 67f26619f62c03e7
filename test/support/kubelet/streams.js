// A Node that serves `exec` and `port-forward` for any Pod, with no container behind it.
import { once } from 'node:events';
import { connect } from 'node:net';
import { newId, startCommand } from './runtime.js';
import { startKubeletServer } from './server.js';

/** Commands run on this machine, with no terminal, and ports are those of `host`. */
export async function startKubeletStreams(host) {
  function dial(port) {
    const socket = connect(port, host);
    return once(socket, 'connect').then(
      () => socket,
      () => {},
    );
  }
  const pod = {
    container: () => ({ running: { exec: (argv) => startCommand(argv, process.env) } }),
    sandbox: { id: newId(), isUp: true, dial },
  };
  const { status, stop } = await startKubeletServer(host, () => pod);
  return { node: { apiVersion: 'v1', kind: 'Node', metadata: { name: 'streams' }, status }, stop };
}
