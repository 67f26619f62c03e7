import { text } from 'node:stream/consumers';
import { openRaw, send } from '../net/http.js';

/** Runs a container's readiness probe once. It gives nothing if that passes, or else the message of its Event. */
export async function probeReadiness({ readinessProbe, ports = [] }, running, ip) {
  const { exec, httpGet, tcpSocket, timeoutSeconds } = readinessProbe;
  if (exec) return probeCommand(running, exec.command);
  const { port: named } = httpGet ?? tcpSocket;
  const port = ports.find(({ name }) => name === named)?.containerPort ?? named;
  const signal = AbortSignal.timeout(timeoutSeconds * 1000);
  try {
    if (tcpSocket) return void (await openRaw(port, { host: ip, signal })).destroy();
    const { status } = await send(`http://${ip}:${port}`, httpGet.path, { signal });
    return status < 400 ? undefined : `Readiness probe failed: HTTP probe failed with statuscode: ${status}`;
  } catch (error) {
    const request = httpGet ? `Get "http://${ip}:${port}${httpGet.path}": ` : '';
    const cause = error.code === 'ECONNREFUSED' ? 'connect: connection refused' : error.message;
    return `Readiness probe failed: ${request}dial tcp ${ip}:${port}: ${cause}`;
  }
}

async function probeCommand(running, argv) {
  try {
    const { stdin, stdout, stderr, exited } = running.exec(argv);
    stdin.destroy();
    const [code, ...output] = await Promise.all([exited, text(stdout), text(stderr)]);
    return code === 0 ? undefined : `Readiness probe failed: ${output.join('')}`;
  } catch (error) {
    return `Readiness probe errored: OCI runtime exec failed: exec failed: ${error.message}`;
  }
}
