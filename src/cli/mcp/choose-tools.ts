import type { Client } from '../../client/client.js';
import { hasStatus } from '../../client/errors.js';
import type { RemoteFiles } from '../../client/files/remote-files.js';
import { findOffer, type Located, offersIn } from '../../client/offers.js';
import { type InstanceRef, PASSIVE } from '../../client/rest-client.js';
import { messageOf } from '../../contract/refusal.js';
import type { InstanceIndex } from '../../protocol/index-document.js';
import { appTool } from './app-tool.js';
import { commandTools } from './command-tools.js';
import { editTool, listTool, readTool, writeTool } from './file-tools.js';
import { logTool } from './log-tool.js';
import { runTool } from './run-tool.js';
import type { Tool } from './tool.js';

const PROBE_MS = 5000;
/** Not TRACE, whose answer would hold the control token. */
const APP_METHODS = ['GET', 'HEAD', 'OPTIONS', 'POST', 'PUT', 'PATCH', 'DELETE'];

interface Workload {
  readonly client: Client;
  readonly ref: InstanceRef;
  /** With each verb's `check`. */
  readonly index: InstanceIndex;
}

/** The tools that may work, and a sentence for each group that cannot. What is not known to fail is offered. */
export async function chooseTools(
  workload: Workload,
  appVerb: string,
): Promise<{ tools: Tool[]; missing: string[] }> {
  const { client } = workload;
  checkComponent(workload, ['exec', 'files', 'log', appVerb]);
  let filesProbe: Promise<void> | undefined;
  const filesFor = async (method: string): Promise<RemoteFiles> => {
    const offer = allowedOffer(workload, 'files', method);
    if (!offer.summary.files) throw new Error(`the verb "files" is not the agent's`);
    // `RemoteFiles` makes no passive call.
    filesProbe ??= probe(offer, async (signal) =>
      (await client.call(offer.ref, 'files?op=stat', { headers: PASSIVE, signal }))
        .on('error', () => {})
        .resume(),
    );
    await filesProbe;
    return client.files(offer.ref);
  };
  const groups: Record<string, () => Promise<Tool[]>> = {
    'run commands': async () => [runTool(client, allowedOffer(workload, 'exec'))],
    async 'start long commands'() {
      const offer = allowedOffer(workload, 'exec');
      if (offer.summary.pods) throw new Error('that needs the agent, which `sluice inject` adds');
      if (!offer.summary.interactive) throw new Error('that needs interactive exec, which is not offered');
      await probe(offer, (signal) => client.listCommands(offer.ref, { signal }));
      return commandTools(client, offer.ref);
    },
    async 'read files'() {
      const files = await filesFor('GET');
      return [readTool(files), listTool(files)];
    },
    async 'write files'() {
      const files = await filesFor('PUT');
      return [writeTool(files), ...(allows(allowedOffer(workload, 'files'), 'GET') ? [editTool(files)] : [])];
    },
    'read the log': async () => [logTool(client, allowedOffer(workload, 'log', 'GET').ref)],
    async 'call the app'() {
      const offer = allowedOffer({ ...workload, ref: appRef(workload, appVerb) }, appVerb);
      const methods = APP_METHODS.filter((method) => allows(offer, method));
      if (offer.summary.tcp || methods.length === 0) throw new Error(`"${appVerb}" is not an HTTP verb`);
      return [appTool(client, offer, methods)];
    },
  };
  const outcomes = await Promise.all(
    Object.entries(groups).map(([purpose, make]) =>
      make().catch((error: unknown) => `No tool can ${purpose}: ${messageOf(error)}.`),
    ),
  );
  return {
    tools: outcomes.flatMap((outcome) => (typeof outcome === 'string' ? [] : outcome)),
    missing: outcomes.filter((outcome) => typeof outcome === 'string'),
  };
}

/** A choice that the user must make stops the server, where a missing tool could go unnoticed. */
function checkComponent({ index, ref }: Workload, verbs: readonly string[]): void {
  const offers = offersIn(index);
  if (ref.component === undefined) {
    for (const { component, verb, summary } of offers)
      if (component && verbs.includes(verb) && summary.check?.allowed !== false) findOffer(index, ref, verb);
  } else if (!Object.hasOwn(index.components, ref.component) && !offers.some(({ summary }) => summary.pods)) {
    const names = Object.keys(index.components).join(', ') || 'none';
    throw new Error(`${ref.name} has no component "${ref.component}"; it has ${names}`);
  }
}

/** With a component or a container that has no app of its own, the app is the object's. */
function appRef({ index, ref }: Workload, verb: string): InstanceRef {
  const hasOwn = offersIn(index).some((offer) => offer.component === ref.component && offer.verb === verb);
  const component = hasOwn || !Object.hasOwn(index.verbs, verb) ? ref.component : undefined;
  return { ...ref, component, container: undefined };
}

function allowedOffer({ index, ref }: Workload, verb: string, method?: string): Located {
  const offer = findOffer(index, ref, verb);
  const { check, methods } = offer.summary;
  if (check?.allowed === false) throw new Error(check.cause ?? `you may not call "${verb}"`);
  if (method && !methods.includes(method)) throw new Error(`"${verb}" does not take ${method}`);
  if (method && !allows(offer, method)) throw new Error(`you may not call "${verb}" with ${method}`);
  return offer;
}

function allows({ summary }: Located, method: string): boolean {
  return summary.methods.includes(method) && !summary.check?.denied?.includes(method);
}

/**
 * Only an agent can say what it lacks. `ask` must be passive, so that it is not activity and wakes nothing.
 * An agent that is asleep or away says so later, when a tool calls it.
 */
async function probe({ summary }: Located, ask: (signal: AbortSignal) => Promise<unknown>): Promise<void> {
  if (summary.check?.reachable === false) return;
  await ask(AbortSignal.timeout(PROBE_MS)).catch((error: unknown) => {
    // The agent's own 409 says that it has no working directory to serve.
    if (hasStatus(error, 501) || (hasStatus(error, 409) && !error.step)) throw error;
  });
}
