import type { InstanceIndex } from '../protocol/index-document.js';
import { findOffer, offersIn } from './offers.js';
import type { InstanceRef } from './rest-client.js';

/** Where to open a tunnel's WebSocket. */
export interface TunnelAddress {
  readonly ref: InstanceRef;
  readonly path: string;
}

/** A port on the loopback of the Pod in which a command of `ref` would run. */
export function loopbackTunnel(index: InstanceIndex, ref: InstanceRef, port: number): TunnelAddress {
  const { component, ref: located } = findOffer(index, ref, 'exec');
  const isOwn = component !== undefined && index.components[component]?.verbs.portforward !== undefined;
  if (!(isOwn ? index.components[component]?.verbs : index.verbs)?.portforward?.tcp)
    throw new Error(`${ref.name} does not offer the TCP verb "portforward", so no port can be forwarded`);
  return {
    ref: { ...located, component: isOwn ? component : undefined, container: undefined },
    path: `portforward?ports=${port}&loopback=${encodeURIComponent(component ?? '')}`,
  };
}

/** For `port-forward` of a numbered port, where an agent can dial one that is not declared. */
export function agentTunnel(index: InstanceIndex, ref: InstanceRef, port: number): TunnelAddress | undefined {
  const offers = offersIn(index);
  const agents = offers.filter(({ component, summary }) => component && summary.interactive);
  const tunnels = offers.filter(
    ({ verb, summary }) => verb === 'portforward' && summary.tcp && !summary.pods,
  );
  if (agents.length === 0 || tunnels.length === 0) return undefined;
  const isAgent = agents.some(({ component }) => component === ref.component);
  if (isAgent && !tunnels.some(({ component }) => component === ref.component))
    return loopbackTunnel(index, ref, port);
  return { ref: findOffer(index, ref, 'portforward').ref, path: `portforward?ports=${port}` };
}
