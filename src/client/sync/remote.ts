import { field } from '../../contract/dot-path.js';
import type { InstanceIndex } from '../../protocol/index-document.js';
import {
  BATCH_TYPE,
  MAX_BATCH_PATHS,
  type Manifest,
  type ManifestEntry,
  type RefusedFile,
} from '../../protocol/sync-format.js';
import { hasStatus, isOutOfScope, notRunningIn } from '../errors.js';
import { type CallOptions, type InstanceRef, PASSIVE, type RestClient } from '../rest-client.js';

const READ_TIMEOUT_MS = 60_000;
/** Long, since Faros' agent may install dependencies before it answers. */
const WRITE_TIMEOUT_MS = 5 * 60_000;
const ANOTHER_AGENT =
  'some files went to another agent: it has restarted, or there are several replicas that the gateway cannot tell apart';
const UPGRADE_AGENT =
  'nothing was synced, because the agent is older than this command; upgrade the agent, as by `sluice inject` with the new image';

export function* chunksOf<Item>(items: readonly Item[]): Generator<Item[]> {
  for (let start = 0; start < items.length; start += MAX_BATCH_PATHS)
    yield items.slice(start, start + MAX_BATCH_PATHS);
}

export interface SyncAnswer {
  readonly changed?: string[] | null;
  readonly deleted?: string[] | null;
  readonly restarted?: boolean;
  readonly running?: boolean;
  readonly exitCode?: number;
  readonly reloadError?: string;
}

/** The calls that a sync makes to one replica. */
export class Remote {
  constructor(
    private readonly gateway: RestClient,
    readonly ref: InstanceRef,
    private readonly verbs: InstanceIndex['verbs'],
    private readonly signal: AbortSignal | undefined,
    /** Whether the user has asked for this round or changed a file. If not, every call is passive. */
    private readonly mayWake: boolean,
  ) {}

  index(): Promise<InstanceIndex> {
    return this.call('', {});
  }

  /** Absent if the verb or the agent has none. */
  async manifest(query = ''): Promise<Manifest | undefined> {
    if (!this.verbs.sync?.methods.includes('GET')) return undefined;
    try {
      return asManifest(await this.get(`sync${query}`));
    } catch (error) {
      if (hasStatus(error, 404, 405) && !error.step) return undefined;
      throw error;
    }
  }

  /** The manifest, where GET gives none. Absent if the agent has none. */
  async manifestByPost(): Promise<Manifest | undefined> {
    try {
      // Faros' agent would ignore `describe`, and sync. It refuses a revision that has no digest.
      return asManifest(await this.post('{"describe":true,"sourceRevision":1}'));
    } catch (error) {
      if (!hasStatus(error, 400) || error.step) throw error;
      // Taken for Faros', an older agent of Sluice's would lose what the workload has changed.
      if (error.message.includes('describe: is not a field')) throw new Error(UPGRADE_AGENT);
      return undefined;
    }
  }

  /** Those of `paths` that are files in the workload, whoever wrote them. */
  async describe(paths: readonly string[], agentID: string): Promise<ManifestEntry[]> {
    const files: ManifestEntry[] = [];
    for (const describe of chunksOf(paths)) {
      const answer = (await this.post(JSON.stringify({ describe }))) as Manifest;
      if (answer.agentID !== agentID) throw new Error(ANOTHER_AGENT);
      files.push(...answer.files);
    }
    return files;
  }

  /** The source revision, or 0 if none is reported. */
  async revision(): Promise<number> {
    if (!this.verbs.process) return 0;
    return Number(field(await this.get('process'), 'sourceRevision')) || 0;
  }

  /** The same, but 0 too if a Sluice token is not for `process`. */
  revisionIfAllowed(): Promise<number> {
    return this.revision().catch((error: unknown) => (isOutOfScope(error) ? 0 : Promise.reject(error)));
  }

  /** Changes when the agent is a new one, as far as that can be told. */
  async identity(): Promise<string> {
    return (await this.manifest('?files=false'))?.agentID ?? `${(await this.revisionIfAllowed()) > 0}`;
  }

  post(json: string): Promise<SyncAnswer> {
    return this.call('sync', { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: json });
  }

  /** `agentID` is of the agent whose manifest the batch rests on. */
  async postBatch(body: Buffer, agentID: string): Promise<RefusedFile[]> {
    const answer = await this.call('sync', { method: 'POST', headers: { 'Content-Type': BATCH_TYPE }, body });
    if (field(answer, 'agentID') !== agentID) throw new Error(ANOTHER_AGENT);
    return (field(answer, 'refused') ?? []) as RefusedFile[];
  }

  /** Reading must not keep an instance from going idle, so it is passive unless it has to wake it. */
  private get(path: string): Promise<unknown> {
    return this.call(path, { headers: PASSIVE }).catch((error: unknown) =>
      this.mayWake && notRunningIn(error) ? this.call(path, {}) : Promise.reject(error),
    );
  }

  private async call<Answer>(path: string, options: CallOptions): Promise<Answer> {
    const { signal } = this;
    const headers = { ...options.headers, ...(this.mayWake ? {} : PASSIVE) };
    const timeoutMs = options.body === undefined ? READ_TIMEOUT_MS : WRITE_TIMEOUT_MS;
    signal?.throwIfAborted();
    try {
      return await this.gateway.json<Answer>(this.ref, path, { ...options, headers, signal, timeoutMs });
    } catch (error) {
      signal?.throwIfAborted();
      throw error;
    }
  }
}

function asManifest(answer: unknown): Manifest | undefined {
  if (!Array.isArray(field(answer, 'files'))) return undefined;
  if (!field(answer, 'version')) throw new Error(UPGRADE_AGENT);
  return answer as Manifest;
}
