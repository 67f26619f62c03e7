// A user's program. It is only compiled, and names each type and field that this release added.
import type { Readable, Writable } from 'node:stream';
import {
  type ActivitySummary,
  Client,
  type ErrorAnswer,
  type GatewayConfig,
  type InstanceRef,
  type PreviewLink,
  type PreviewLinkOptions,
  type RemoteCommand,
  type SluiceError,
  type SpawnOptions,
  type SyncOptions,
  type SyncProgress,
  type SyncRound,
  type VerbCheck,
} from 'sluice-gateway';

const { signal } = new AbortController();
const onWarning = (message: string) => message.length;
const client = new Client({ onWarning, onWaking: ({ name }) => name.length });
const ref: InstanceRef = { name: '', replica: '' };

export const config: GatewayConfig = {
  listen: { trustedProxies: [''] },
  admin: { calls: true },
  kubernetes: { watch: true, namespaces: [''] },
  block: { file: '', optional: true },
  previews: { url: '', keyFiles: [''] },
  decisionSeconds: 1,
  records: { argv: false },
  kinds: [
    {
      group: '',
      version: '',
      resource: '',
      selector: { a: '' },
      idle: { afterSeconds: 2, wakeSeconds: 1, suspend: { spec: { replicas: 0 } } },
      dataPlane: { tokenSecretName: '' },
    },
  ],
};

const index = await client.describe(ref, { check: true, signal });
export const state: 'running' | 'suspended' | 'waking' | undefined = index.state;
export const replicas: readonly string[] | undefined = index.replicas ?? index.components.a?.replicas;
export const origin: string | undefined = index.verbs.a?.previewOrigin;
export const check: VerbCheck = { allowed: true, denied: [''], reachable: true, step: '', cause: '' };
export const activity: ActivitySummary = {
  recorded: true,
  lastCall: { type: '', verb: '' },
  suspendAt: '',
  notSuspended: '',
};

client.logs(ref, { passive: true, onSuspended() {}, onCannotFollow() {}, onWarning });
export const { addresses } = await client.portForward(ref, { port: 0, addresses: [''] });

const spawning: SpawnOptions = { stdin: true, tty: true, workdir: '', onWarning, signal };
const command: RemoteCommand = await client.spawn(ref, [''], spawning);
export const streams: [Writable, Readable, Readable] = [command.stdin, command.stdout, command.stderr];
export const code: number = await command.exited;
command.resize(80, 24);

const syncing: SyncOptions = {
  watch: true,
  restart: true,
  onRound: ({ component, replica, replicaCount, changed, deleted, skipped, restarted }: SyncRound) =>
    void [component, replica, replicaCount, changed, deleted, skipped, restarted],
  onProgress: ({ replica, sentBytes, totalBytes }: SyncProgress) => [replica, sentBytes, totalBytes],
  onWarning,
  signal,
};
export const rounds: SyncRound[] = await client.sync(ref, '', syncing);

const linking: PreviewLinkOptions = { verb: '', path: '', url: '', shareSeconds: 1, signal };
const link: PreviewLink = await client.previewLink(ref, linking);
export const texts: string[] = [link.url, link.origin, link.expirationTimestamp];

export const answerOf = ({ answer }: SluiceError): ErrorAnswer | undefined =>
  answer && { headers: answer.headers, body: answer.body, truncated: answer.truncated };
