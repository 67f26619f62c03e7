import type { Caller } from '../../../contract/caller.js';
import { type Kind, noSuchObject, objectRefOf } from '../../../contract/object-ref.js';
import { Refusal } from '../../../contract/refusal.js';
import type { Call } from '../../../core/call/call.js';
import type { Decide } from '../../../core/call/entry.js';
import { jsonPlan, type Plan } from '../../../core/call/plan.js';
import { StreamedResponse } from '../../../core/call/streamed-response.js';
import type { Core } from '../../../core/core.js';
import { authorizeRead } from '../../../core/decision/decide.js';
import { isTrue } from '../../../protocol/channels.js';
import { podFormOf, watchQueryOf } from '../../../protocol/pod-view.js';
import type { Target, ViewAddress } from './address.js';
import { filterOf, type Listing, loadRows } from './listing.js';
import { lookUp } from './lookup.js';
import { objectRow } from './object-rows.js';
import { defaultRow, podRows } from './pod-rows.js';
import { bytesOf, type Row, RowFormat } from './row.js';
import { SeenRows } from './seen-rows.js';
import { Viewer } from './viewer.js';
import type { ViewWatches } from './watch.js';

/** Stands for no object, in the recheck of a watch. */
const ANY_KIND: Kind = {
  group: '',
  version: 'v1',
  resource: 'pods',
  namespaced: true,
  runtimeNamespace: '',
  serviceLabels: {},
};

/** Get, list and watch. None of them is activity. */
export function locateRead(
  call: Call,
  address: ViewAddress,
  target: Target,
  core: Core,
  watches: ViewWatches,
): Decide {
  const { view } = address;
  const query = new URLSearchParams(address.query);
  const format = new RowFormat(target.shown, podFormOf(call.head.headers.get('accept'), query));
  const filter = filterOf(target, query);
  const watchQuery =
    isTrue(query.get('watch')) && target.name === undefined ? watchQueryOf(query) : undefined;

  return async (caller) => {
    const listing = { caller, view, involvedUid: filter.involvedUid, ...target };
    if (target.name !== undefined) {
      const row = await getRow(listing, target.name, core);
      return jsonPlan('pods', JSON.stringify(format.one(row, new SeenRows([row]).resourceVersion)));
    }
    if (!watchQuery)
      return listPlan((await loadRows(listing, core)).value.filter(filter.matches), format, core);
    await core.planner.checkToken(caller, view.workspace);
    return {
      type: 'pods',
      hasNoDeadline: true,
      resolvedRequest: watchRequestOf(caller, listing),
      serve: () => watches.serve(call, listing, filter, format, watchQuery),
    };
  };
}

/** Each load of its rows asks about the caller's rights. The recheck adds what every stream's does, on their account. */
function watchRequestOf(caller: Caller, { view, namespace }: Listing): NonNullable<Plan['resolvedRequest']> {
  const scope = {
    ref: objectRefOf(ANY_KIND, view.workspace, namespace, ''),
    component: undefined,
    verb: undefined,
  };
  return { caller, scope, method: 'GET', upgrade: undefined, recheck: async () => undefined };
}

async function getRow(listing: Listing, name: string, core: Core): Promise<Row> {
  const { caller, view, shown, namespace = '' } = listing;
  if (shown === 'events') {
    const row = (await loadRows(listing, core)).value.find(({ object }) => object.metadata.name === name);
    if (!row) throw new Refusal(404, 'authorize', `events "${name}" not found`);
    return row;
  }
  return Viewer.run(caller, view, core, async (viewer) => {
    if (shown !== 'pods') {
      const ref = objectRefOf(shown, view.workspace, listing.namespace, name);
      const object = await authorizeRead(caller, ref, viewer.context);
      if (!shown.contract) throw noSuchObject(ref);
      return objectRow(viewer, { ref, object, contract: shown.contract, namespace });
    }
    const { workloads, pod } = await lookUp(viewer, namespace, name);
    const row = pod
      ? (await podRows(viewer, workloads[0], [pod]))[0]
      : await defaultRow(viewer, workloads[0]);
    if (!row)
      throw new Refusal(
        404,
        'resolve',
        `"${name}" has no Pod; kubectl describe ${workloads[0].ref.kind.resource}/${name} may say why`,
      );
    return row;
  });
}

/** A list comes whole, as the API allows whatever its `limit`. */
function listPlan(rows: readonly Row[], format: RowFormat, { config: { timeoutSeconds } }: Core): Plan {
  const serve = async (call: Call): Promise<void> => {
    const answer = new StreamedResponse(call);
    answer.after(timeoutSeconds, () =>
      call.fail(new Refusal(504, 'relay', `the list took more than ${timeoutSeconds} s`)),
    );
    const { resourceVersion } = new SeenRows(rows);
    call.onBuffered(bytesOf(rows));
    answer.begin();
    answer.write(format.listStart(resourceVersion));
    for (const [index, row] of rows.entries()) {
      if (answer.signal.aborted) break;
      answer.write(`${index > 0 ? ',' : ''}${JSON.stringify(format.item(row, resourceVersion))}`);
      await answer.drained();
    }
    call.onBuffered(-bytesOf(rows));
    answer.write(']}');
    answer.end();
  };
  return { type: 'pods', serve };
}
