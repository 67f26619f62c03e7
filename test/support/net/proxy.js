import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { connect, createServer } from 'node:net';

/** A proxy that wants the login `me:p@ss`, and leads to ports of 127.0.0.1 whatever host is asked for. */
export async function startProxy(scheme = 'http', tls = {}) {
  const asked = [];
  const sockets = new Set();
  const tunnel = (socket, authority, accepted) => {
    asked.push(authority);
    const onward = connect(authority.split(':').at(-1), '127.0.0.1', () => socket.write(accepted));
    onward.on('error', () => socket.destroy());
    socket.on('error', () => {}).on('close', () => onward.destroy());
    socket.pipe(onward).pipe(socket);
  };
  const onConnect = ({ url, headers }, socket) => {
    if (headers['proxy-authorization'] === `Basic ${btoa('me:p@ss')}`)
      tunnel(socket, url, 'HTTP/1.1 200 OK\r\n\r\n');
    else socket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
  };
  const onSocks = async (socket) => {
    const next = async () => (await once(socket, 'data'))[0];
    await next();
    socket.write(Buffer.from([5, 2]));
    if (String(await next()) !== '\x01\x02me\x04p@ss') return socket.end(Buffer.from([1, 1]));
    socket.write(Buffer.from([1, 0]));
    const request = await next();
    const host = request[3] === 1 ? request.subarray(4, 8).join('.') : request.subarray(5, -2);
    tunnel(
      socket,
      `${host}:${request.readUInt16BE(request.length - 2)}`,
      Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]),
    );
  };
  const server =
    scheme === 'socks5'
      ? createServer(onSocks)
      : (scheme === 'https' ? createHttpsServer(tls) : createHttpServer()).on('connect', onConnect);
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `${scheme}://me:p%40ss@127.0.0.1:${server.address().port}`,
    asked,
    stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
