import { BlockList, isIP, isIPv6 } from 'node:net';
import type { RawHeaders } from '../../http/message.js';
import type { Exchange } from '../../http/server.js';

/** The proxies in front of the gateway whose word is taken about where a call came from. */
export class TrustedProxies {
  private readonly ranges = new BlockList();
  private readonly isEmpty: boolean;

  /** Each is a CIDR range or one address. */
  constructor(ranges: readonly string[]) {
    this.isEmpty = ranges.length === 0;
    for (const range of ranges) {
      const [address = '', bits] = range.split('/');
      if (bits === undefined) this.ranges.addAddress(address, familyOf(address));
      else this.ranges.addSubnet(address, Number(bits), familyOf(address));
    }
  }

  includes(address: string): boolean {
    return !this.isEmpty && this.ranges.check(address, familyOf(address));
  }

  /** Adds `X-Forwarded-For`, `-Host` and `-Proto`. Each proxy appends, so only the last values are a trusted one's. */
  addForwarded(headers: RawHeaders, { head, address, isSecure }: Exchange, isTrusted: boolean): void {
    const said = (name: string): string[] =>
      head.headers
        .get(`x-forwarded-${name}`)
        ?.split(',')
        .map((value) => value.trim()) ?? [];
    const caller = isTrusted ? this.callerIn(said('for'), address) : address;
    const host = (isTrusted && said('host').at(-1)) || head.host || '';
    const scheme = isTrusted ? said('proto').at(-1)?.toLowerCase() : undefined;
    const usedTls = scheme ? scheme === 'https' || scheme === 'wss' : isSecure;
    headers.push('x-forwarded-for', caller, 'x-forwarded-host', host);
    headers.push('x-forwarded-proto', usedTls ? 'https' : 'http');
  }

  /** The nearest address that is not a trusted proxy's. What lies before it, the caller may have made up. */
  private callerIn(chain: string[], peer: string): string {
    let caller = peer;
    while (this.includes(caller)) {
      // Some proxies add the port.
      const previous = chain.pop()?.replace(/^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$/, '$1$2') ?? '';
      if (isIP(previous) === 0) break;
      caller = previous;
    }
    return caller;
  }
}

function familyOf(address: string): 'ipv4' | 'ipv6' {
  return isIPv6(address) ? 'ipv6' : 'ipv4';
}
