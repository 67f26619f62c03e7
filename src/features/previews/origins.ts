import { sha256 } from '../../contract/caller.js';
import type { VerbAddress } from '../../contract/contract.js';
import type { ObjectRef } from '../../contract/object-ref.js';

const PORT_AND_ROOT = /\.?(?::\d*)?$/;

/** The origins under `previews.url`: one for each object and verb. */
export class PreviewOrigins {
  readonly scheme: string;
  private readonly suffix: string;
  private readonly port: string;

  constructor(pattern: string) {
    const { protocol, hostname, port } = new URL(pattern.replace('*', 'x'));
    this.scheme = protocol.slice(0, -1);
    this.suffix = hostname.slice(1);
    this.port = port && `:${port}`;
  }

  of({ kind, key, name }: ObjectRef, { component, verb }: VerbAddress): string {
    // No "--" is left, so no name can pass for Punycode.
    const readable = name.slice(0, 30).match(/[a-z0-9]+/g) ?? [];
    const hash = sha256(JSON.stringify([kind.group, key, component, verb])).slice(0, 32);
    return `${this.scheme}://${[...readable, hash].join('-')}${this.suffix}${this.port}`;
  }

  /** The origin that a `Host` stands for, if it is under the domain. A proxy in front may have changed the port. */
  ofHost(host: string | undefined): string | undefined {
    const name = host?.toLowerCase().replace(PORT_AND_ROOT, '');
    return name?.endsWith(this.suffix) ? `${this.scheme}://${name}${this.port}` : undefined;
  }
}
