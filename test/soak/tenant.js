import { randomBytes, randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { startAgent } from '../support/agent/agent.js';
import { OTHER_POD_IP, POD_IP } from '../support/cluster/cluster-world.js';
import { controlToken, secret, slice } from '../support/gateway/manifests.js';
import { checksum, startWorkload } from '../support/gateway/workload.js';
import { startTcp } from '../support/net/tcp.js';
import { write } from '../support/processes.js';

/** One instance whose every answer names it and carries a checksum, and the faults that it can be given. */
export class Tenant {
  /** How its HTTP server misbehaves at the moment, if at all. */
  mood;
  generation = 0;

  constructor(world, name, violation) {
    Object.assign(this, { world, name, violation });
  }

  get token() {
    return `${controlToken(this.name)}.${this.generation}`;
  }

  async start() {
    await this.startPod(POD_IP);
    const edit = ({ secret }) => (secret.data.token = btoa(this.token));
    this.app = await this.world.add({ name: this.name, template: 'soak', backends: [this.backend], edit });
    this.slice = this.app.objects[3];
    return this;
  }

  async startPod(host) {
    this.agent = await startAgent(['true'], { host, token: this.token, env: { INSTANCE: this.name } });
    await this.listen(host);
  }

  async listen(host, port = 0, tcpPort = 0) {
    this.http = await startWorkload({ host, port });
    this.http.handle = (request, response) => this.answer(request, response);
    const echo = this.http.handleUpgrade;
    this.http.handleUpgrade = (request, ...rest) =>
      this.accepts(request) ? echo(request, ...rest) : request.socket.destroy();
    this.tcp = await startTcp(
      { host, own: (it) => it },
      (socket) => socket.write(this.name) && socket.pipe(socket),
      tcpPort,
    );
    this.backend = { host, port: this.http.port, tcpPort: this.tcp.port, execPort: this.agent.execPort };
  }

  accepts({ headers }) {
    const given = headers['x-sandbox-control-token'];
    if (!given.startsWith(`${controlToken(this.name)}.`) || headers['x-meant-for'] !== this.name) {
      this.violation(`${this.name} got a request or a token that was meant for another`);
    }
    if (headers.authorization) this.violation(`${this.name} got a caller's token`);
    return given === this.token;
  }

  async answer(request, response) {
    const { mood } = this;
    const { socket } = request;
    this.http.requests.length = 0;
    request.resume();
    if (!this.accepts(request)) return response.writeHead(401).end();
    if (mood === 'stall') return undefined;
    if (mood === 'garbage')
      return socket.end(`HTTP/1.1 200 OK\r\nBroken ${request.headers['x-sandbox-control-token']}\r\n\r\n`);

    const body = randomBytes(request.url.includes('large') ? 8 << 20 : randomInt(10, 100_000));
    const length = randomInt(2) ? { 'Content-Length': body.length } : {};
    response.writeHead(200, { 'X-Instance': this.name, 'X-Checksum': checksum(body), ...length });
    response.write(body.subarray(0, body.length >> 1));
    if (mood || request.url.startsWith('/logs')) await sleep(mood ? 10 : randomInt(2000));
    if (mood === 'reset') return socket.destroyed || socket.resetAndDestroy();
    return mood === 'hang up' ? socket.end() : response.end(body.subarray(body.length >> 1));
  }

  async misbehave(mood) {
    this.mood = mood;
    await sleep(1000);
    this.mood = undefined;
  }

  async kill() {
    await stopServers(this);
    await sleep(1000);
    await this.listen(this.backend.host, this.backend.port, this.backend.tcpPort);
  }

  async move() {
    const old = { ...this };
    await this.startPod(this.backend.host === POD_IP ? OTHER_POD_IP : POD_IP);
    const next = slice(`${this.name}-${randomInt(1e9)}`, this.app.namespace, this.name, this.backend);
    await this.world.apply([next]);
    await this.world.remove(old.slice);
    this.slice = next;
    await Promise.all([stopServers(old), old.agent.stop()]);
  }

  async rotate() {
    this.generation++;
    write(this.agent.folder, 'token', this.token);
    await this.world.apply([secret(this.name, this.app.namespace, this.token)]);
  }

  stop() {
    return Promise.all([stopServers(this), this.agent.stop()]);
  }
}

function stopServers({ http, tcp }) {
  // In raw TCP only a reset tells a kill from an end.
  for (const socket of tcp.sockets) {
    if (!socket.writableEnded) socket.resetAndDestroy();
    // One that has begun to end cannot be reset, so it is left to send the rest.
    else tcp.sockets.delete(socket);
  }
  tcp.stop();
  return http.stop();
}
