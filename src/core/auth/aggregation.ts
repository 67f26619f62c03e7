import type { Socket } from 'node:net';
import type { Server, TLSSocket } from 'node:tls';
import type { Logger } from 'pino';
import type { UserCaller } from '../../contract/caller.js';
import { detailOf, Refusal } from '../../contract/refusal.js';
import type { Exchange } from '../../http/server.js';
import type { ControlPlane } from '../../sources/source.js';
import { clock } from '../../support/clock.js';
import type { Certificate } from './certificate.js';
import { type FrontProxyRules, frontProxyRules, userIn } from './front-proxy.js';

const POLL_MS = 5000;

/** What a client certificate showed, and the CAs that it was checked against. */
interface Peer {
  readonly name: unknown;
  readonly ca: string;
}

/** Believes identity headers, but only on a connection from the API server's own front proxy. */
export class Aggregation {
  private readonly peers = new WeakMap<object, Peer>();
  /** Connections whose handshake is under way, by the client's address. */
  private readonly handshakes = new Map<string, Socket>();
  private timer: NodeJS.Timeout | undefined;

  private constructor(
    private readonly controlPlane: ControlPlane,
    private rules: FrontProxyRules,
  ) {}

  static async load(controlPlane: ControlPlane): Promise<Aggregation> {
    try {
      return new Aggregation(controlPlane, frontProxyRules(await controlPlane.authenticationConfigMap()));
    } catch (error) {
      throw new Error(
        `aggregation: needs the ConfigMap kube-system/extension-apiserver-authentication: ${detailOf(error)}`,
      );
    }
  }

  /** Must come before the server listens: without a CA of its own, Node would trust the public ones. */
  follow(server: Server, certificate: Certificate, closeIdleConnections: () => void, log: Logger): void {
    certificate.update(server, { ca: asTrustAnchors(this.rules.ca) });
    server.on('connection', (socket: Socket) => {
      const address = addressOf(socket);
      this.handshakes.set(address, socket);
      socket.once('close', () => this.handshakes.get(address) === socket && this.handshakes.delete(address));
    });
    server.prependListener('secureConnection', (socket: TLSSocket) => {
      this.handshakes.delete(addressOf(socket));
      // Read in any case: that clears the error which a bad signature leaves in OpenSSL, and which would drop the connection.
      const name = socket.getPeerCertificate().subject?.CN;
      if (socket.authorized && name !== undefined) this.peers.set(socket, { name, ca: this.rules.ca });
    });
    this.timer = clock.setInterval(async () => {
      try {
        const rules = frontProxyRules(await this.controlPlane.authenticationConfigMap());
        if (rules.ca !== this.rules.ca) {
          certificate.update(server, { ca: asTrustAnchors(rules.ca) });
          closeIdleConnections();
          // These would still be checked against the old CA.
          for (const socket of this.handshakes.values()) socket.destroy();
          log.info("the front proxy's CA has changed");
        }
        this.rules = rules;
      } catch (error) {
        log.warn({ error: detailOf(error) }, "keeping the front proxy's last CA and names");
      }
    }, POLL_MS);
  }

  /** Whether its connection has shown a certificate of the front proxy's CA. */
  hasCertificate(exchange: Exchange): boolean {
    return this.peers.has(exchange.socket);
  }

  /** The user that the request's headers name, if its connection may speak for others. */
  userOf(exchange: Exchange): UserCaller | undefined {
    const { rules } = this;
    const peer = this.peers.get(exchange.socket);
    if (!peer) return undefined;
    if (peer.ca !== rules.ca && !rules.ca.includes(peer.ca.trim())) {
      exchange.closeAfterResponse();
      throw new Refusal(
        503,
        'authenticate',
        "the front proxy's CA has changed since this connection began; try again",
      );
    }
    const isAllowed =
      rules.allowedNames.length === 0 || rules.allowedNames.some((name) => name === peer.name);
    return isAllowed ? userIn(exchange.head.headers, rules) : undefined;
  }

  close(): void {
    clock.clear(this.timer);
  }
}

function addressOf({ remoteAddress, remotePort, localAddress }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress}`;
}

/** OpenSSL's trust settings, in DER: a list of trusted uses that holds only clientAuth (1.3.6.1.5.5.7.3.2). */
const TRUSTED_FOR_CLIENTS = Buffer.from('300c300a06082b06010505070302', 'hex');

/**
 * Marks each CA as trusted in itself, so that an intermediate needs no root, as in Go.
 * `allowPartialTrustChain` would say the same, but a TLS server drops that option.
 */
function asTrustAnchors(pem: string): string {
  return pem.replace(/-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----/g, (_, base64: string) => {
    const marked = Buffer.concat([Buffer.from(base64, 'base64'), TRUSTED_FOR_CLIENTS]).toString('base64');
    const lines = marked.match(/.{1,64}/g)?.join('\n');
    return `-----BEGIN TRUSTED CERTIFICATE-----\n${lines}\n-----END TRUSTED CERTIFICATE-----`;
  });
}
