import { isRead } from '../../contract/permission.js';
import type { Call } from '../../core/call/call.js';
import { type Decide, type Entry, passesNoHeader, showStatus } from '../../core/call/entry.js';
import type { Core } from '../../core/core.js';
import type { Feature } from '../../core/feature.js';
import { parseExecQuery } from '../../protocol/channels.js';
import { verbAddress, viewAt } from '../../protocol/pod-view.js';
import { notInView, parseViewAddress, podRef, type ViewAddress } from './address.js';
import { decideExec, decideLog } from './container.js';
import { decidePort, decideSession } from './port-forward.js';
import { locateRead } from './reads.js';
import { startFeeds } from './watch/watch.js';

/** Objects as Pods, for unmodified kubectl. It grants nothing: each call becomes one of the object's own verbs. */
export const podView: Feature = {
  streamTypes: ['pods'],
  start(core) {
    const feeds = startFeeds(core);
    const entry: Entry = {
      matches: ({ target }) => viewAt(target, core.config.catalog) === 'objectsAsPods',
      locate(call) {
        const address = parseViewAddress(call.head.target, core.config.catalog);
        call.workspace = address.workspace;
        return address.pods?.subresource
          ? locateSubresource(call, address, core)
          : locateRead(call, address, core, feeds);
      },
      authenticate: core.authenticate,
      headers: passesNoHeader,
      showError: showStatus,
    };
    return { entries: [entry] };
  },
};

function locateSubresource(call: Call, address: ViewAddress, core: Core): Decide {
  const { query, pods: { name = '', subresource = '' } = {} } = address;
  const ref = podRef(address, name);
  const { method, upgrade } = call.head;
  if (!['log', 'exec', 'portforward'].includes(subresource)) throw notInView();
  // Whatever else the verb itself may allow.
  if (subresource === 'log' && !isRead(method, upgrade)) throw notInView(405);
  call.address = verbAddress(ref, subresource, query);
  const parameters = new URLSearchParams(query);
  const container = parameters.get('container') || undefined;
  const { stdin, tty } = parseExecQuery(query);
  return (caller) => {
    const request = { caller, ref, method, upgrade };
    if (subresource === 'log') return decideLog(request, container, core);
    if (subresource === 'exec') return decideExec(request, container, stdin || tty, core);
    const port = parameters.getAll('ports').join();
    return port ? decidePort(request, port, core) : decideSession(request, core);
  };
}
