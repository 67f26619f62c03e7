import type { Config } from '../../config/load.js';
import type { RequestHead } from '../../http/message.js';
import type { Previews } from '../../preview/previews.js';
import type { TrustedProxies } from '../../relay/forwarded.js';
import { apiPassthrough } from './api-passthrough.js';
import type { Authenticator } from './authenticator.js';
import { dataPlane } from './data-plane.js';
import { discovery } from './discovery.js';
import type { Entry } from './entry.js';
import { podView } from './pod-view.js';
import { preview } from './preview.js';
import { previewLinks } from './preview-links.js';

/** Picks a request's way in. One that is turned off is not in the list, and so costs nothing. */
export class Router {
  private readonly entries: Entry[] = [];
  private readonly fallback: Entry;

  constructor(
    config: Config,
    authenticator: Authenticator,
    proxies: TrustedProxies,
    previews: Previews | undefined,
  ) {
    // First, so that a preview's host never serves an API address.
    if (previews)
      this.entries.push(preview(config, previews, proxies), previewLinks(config.catalog, authenticator));
    this.entries.push(podView(config.catalog, authenticator));
    if (config.frontDoor || config.aggregation) this.entries.push(discovery(authenticator, config));
    if (config.frontDoor) this.entries.push(apiPassthrough(config.catalog, authenticator));
    this.fallback = dataPlane(config.catalog, authenticator, proxies);
  }

  route(head: RequestHead): Entry {
    for (const entry of this.entries) if (entry.matches(head)) return entry;
    return this.fallback;
  }
}
