export interface SyncProgress {
  readonly replica: string | undefined;
  readonly sentBytes: number;
  readonly totalBytes: number;
}

/** What one round did to one replica. */
export interface SyncRound {
  readonly component: string | undefined;
  /** Absent where the gateway lists no replicas. */
  readonly replica: string | undefined;
  /** How many replicas are being synced. */
  readonly replicaCount: number;
  readonly changed: readonly string[];
  readonly deleted: readonly string[];
  /** The files that a sync without a manifest could not carry. */
  readonly skipped: readonly string[];
  /** The files that differ because only the workload has changed them. */
  readonly kept: readonly string[];
  /** The files that both sides have changed, and those that the workload could not take. */
  readonly refused: readonly { readonly path: string; readonly reason: string }[];
  readonly restarted: boolean;
}

export interface SyncOptions {
  /** Keeps syncing until `signal` aborts. */
  readonly watch?: boolean | undefined;
  /** Restarts the workload's command after each round. */
  readonly restart?: boolean | undefined;
  /** Also overwrites and deletes what the workload has changed, or most of what was synced. */
  readonly force?: boolean | undefined;
  /** Gives the rounds that there would be, and changes nothing. */
  readonly dryRun?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
  /** The next round waits for it. */
  readonly onRound?: (round: SyncRound) => void | Promise<void>;
  readonly onProgress?: (progress: SyncProgress) => void;
  /** Told of files that are left out, and of errors that a watch outlasts. Default: `process.emitWarning`. */
  readonly onWarning?: (message: string) => void;
}
