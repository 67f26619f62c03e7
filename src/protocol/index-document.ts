export type IdleState = 'running' | 'suspended' | 'waking';

/** One verb of an index. */
export interface VerbSummary {
  methods: readonly string[];
  fromStatus?: boolean;
  stream?: boolean;
  upgrade?: boolean;
  tcp?: boolean;
  /** It leads to the agent's files. */
  files?: boolean;
  maxTimeoutSeconds?: number;
  maxOutputBytes?: number;
  interactive?: boolean;
  /** It reaches the object's own Pods, with no agent. */
  pods?: boolean;
  /** Where a browser opens it, if it may be previewed. */
  previewOrigin?: string;
  /** Only with `?check=true`. */
  check?: VerbCheck;
}

/** What would become of a call of one verb, made now by the caller of the index. */
export interface VerbCheck {
  /** Whether they may call it in at least one way. Absent if the gateway cannot tell. */
  allowed?: boolean;
  /** If they may call it only in some ways, the others: methods, and `upgrade`. */
  denied?: readonly string[];
  /** Whether it would get to the workload. Absent if that was not tried. */
  reachable?: boolean;
  /** The step that would refuse it, as in `Sluice-Error`. */
  step?: string;
  cause?: string;
}

export interface ActivitySummary {
  /** Whether activity is written where a reaper can see it. If not, `reason` says why. */
  recorded: boolean;
  reason?: string;
  /** As far as the replica that answered knows. */
  lastActivity?: string;
  idleTimeoutSeconds?: number;
  idleDeadline?: string;
  /** With `idle`: the last call that counted, as far as this replica knows. */
  lastCall?: { type: string; verb?: string };
  /** With `idle`: when the object will be suspended, if nothing calls it. */
  suspendAt?: string;
  /** With `idle`: why it is not being suspended, or does not stay so. */
  notSuspended?: string;
}

export interface IndexedContainer {
  name: string;
  /** Absent for an ordinary one. A sidecar that starts first is `init`. */
  type?: 'init' | 'ephemeral';
  state: 'waiting' | 'running' | 'terminated';
  /** Why it waits or has ended, such as `ImagePullBackOff`. */
  reason?: string;
  /** More on why it waits. */
  message?: string;
  /** Of the last run that has ended. */
  exitCode?: number;
  restarts: number;
  /** It has ended and will not run again, and its Pod is not being replaced. */
  finished?: boolean;
  /** The TCP ports that it declares. */
  ports: readonly { name?: string; port: number }[];
}

export interface IndexedPod {
  name: string;
  replica: string;
  createdAt?: string;
  ready: boolean;
  /** As `kubectl get pods` would put it. */
  status: string;
  /** Why it has no node, or was evicted. */
  message?: string;
  /** The one that a call reaches if it names none. */
  default?: boolean;
  defaultContainer: string;
  containers: readonly IndexedContainer[];
}

/** The answer to a GET of an instance's address: what it offers. */
export interface InstanceIndex {
  resource: string;
  namespace?: string;
  name: string;
  template?: string;
  /** Only with `idle`. */
  state?: IdleState;
  verbs: Record<string, VerbSummary>;
  components: Record<string, { verbs: Record<string, VerbSummary>; replicas?: readonly string[] }>;
  /** Ids of the Pods behind the instance's own verbs, oldest first. Like a component's, it is absent if unknown. */
  replicas?: readonly string[];
  /** Only with `pods`, oldest first. It is absent if they cannot be listed. */
  pods?: readonly IndexedPod[];
  activity: ActivitySummary;
}
