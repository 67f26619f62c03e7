import type { Socket } from 'node:net';
import { LRUCache } from 'lru-cache';
import { ORDINARY_HEAD_BYTES } from '../message.js';
import type { ClosingCause, ServerLimits } from '../server.js';

const MAX_LARGE_HEADS_BYTES = 8 * 1024 * 1024;

/** The limits that a server's connections share, from their accept to their close. */
export class ConnectionLimiter {
  readonly closings = new Map<ClosingCause, number>();
  readonly sockets = new Set<Socket>();
  private readonly byAddress = new Map<string, number>();
  /** Oldest first. By peer, which a TCP socket shares with its TLS socket. */
  private readonly awaitingFirstRequest = new Map<string, Socket>();
  /**
   * Those that are still arriving, or wait for their turn: no caller answers for them yet. The one that grew
   * longest ago gives way, since an honest one is whole within moments.
   */
  private readonly largeHeads = new LRUCache<Socket, number>({
    maxSize: MAX_LARGE_HEADS_BYTES,
    sizeCalculation: (bytes) => bytes,
    dispose: (_bytes, socket, reason) => reason === 'evict' && this.drop(socket, 'evicted'),
  });
  /** HTTP/2 connections that carry no call, and so count for no caller. The one that has been so longest gives way. */
  private readonly idleSessions: LRUCache<{ evict(): void }, number>;

  constructor(
    private readonly limits: ServerLimits,
    private readonly oldestIdle: () => Socket | undefined,
  ) {
    this.idleSessions = new LRUCache({
      maxSize: limits.idleSessionBytes,
      sizeCalculation: (bytes) => Math.min(bytes, limits.idleSessionBytes),
      dispose: (_bytes, session, reason) => reason === 'evict' && session.evict(),
    });
  }

  get idleSessionBytes(): number {
    return this.idleSessions.calculatedSize;
  }

  /** A socket that is not admitted is closed. */
  admit(socket: Socket, address: string): boolean {
    const fromAddress = this.byAddress.get(address) ?? 0;
    const refusal = this.refusalFor(address, fromAddress);
    if (refusal) {
      this.drop(socket, refusal);
      return false;
    }
    const peer = peerOf(socket);
    this.sockets.add(socket);
    this.byAddress.set(address, fromAddress + 1);
    this.awaitingFirstRequest.set(peer, socket);
    socket.on('close', () => this.leave(socket, address, peer));
    return true;
  }

  /** Gives the TCP socket under one whose handshake is done. */
  noteHandshake(socket: Socket): Socket | undefined {
    const peer = peerOf(socket);
    const tcp = this.awaitingFirstRequest.get(peer);
    if (tcp) this.awaitingFirstRequest.set(peer, socket);
    return tcp;
  }

  noteFirstRequest(socket: Socket): void {
    this.awaitingFirstRequest.delete(peerOf(socket));
  }

  /** What the connection holds now of heads that are not being served. */
  setHeadBytes(socket: Socket, bytes: number): void {
    if (bytes <= ORDINARY_HEAD_BYTES || socket.destroyed) this.largeHeads.delete(socket);
    // Or a byte now and then would keep a head from growing old.
    else if (bytes !== this.largeHeads.peek(socket)) this.largeHeads.set(socket, bytes);
  }

  /** Zero while it has a call, and once it has closed. */
  setIdleSessionBytes(session: { evict(): void }, bytes: number): void {
    if (bytes === 0) this.idleSessions.delete(session);
    else this.idleSessions.set(session, bytes);
  }

  countClosing(cause: ClosingCause): void {
    this.closings.set(cause, (this.closings.get(cause) ?? 0) + 1);
  }

  drop(socket: Socket, cause: ClosingCause): void {
    this.countClosing(cause);
    socket.destroy();
  }

  private refusalFor(address: string, fromAddress: number): ClosingCause | undefined {
    const { connections, connectionsPerAddress, isSharedAddress } = this.limits;
    if (fromAddress >= connectionsPerAddress && !isSharedAddress(address)) return 'address';
    return this.sockets.size >= connections && !this.evict() ? 'total' : undefined;
  }

  /** Makes room for a new connection, at the cost of one that carries no request. */
  private evict(): boolean {
    const [silent] = this.awaitingFirstRequest;
    if (silent) this.awaitingFirstRequest.delete(silent[0]);
    const victim = silent?.[1] ?? this.oldestIdle();
    if (victim) this.drop(victim, 'evicted');
    return victim !== undefined;
  }

  private leave(socket: Socket, address: string, peer: string): void {
    const fromAddress = this.byAddress.get(address) ?? 0;
    this.sockets.delete(socket);
    this.awaitingFirstRequest.delete(peer);
    if (fromAddress > 1) this.byAddress.set(address, fromAddress - 1);
    else this.byAddress.delete(address);
  }
}

function peerOf({ remoteAddress, remotePort }: Socket): string {
  return `${remoteAddress} ${remotePort}`;
}
