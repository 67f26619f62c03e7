import type { Logger } from 'pino';
import type { GatewayConfig } from './gateway/config.js';
import type { Gateway } from './gateway/gateway.js';

export type { Route } from './client/access.js';
// What this file exports is the package's whole public API.
export { Client } from './client/client.js';
export type { CommandOutput, ReadOutputOptions, StartOptions } from './client/commands.js';
export type { ClientOptions } from './client/connection.js';
export { type ErrorAnswer, SluiceError } from './client/errors.js';
export type { ExecOptions } from './client/exec.js';
export type {
  CopyOptions,
  CopyProgress,
  FileContent,
  FileOptions,
  ReadOptions,
  WriteOptions,
} from './client/files/options.js';
export type { RemoteFiles } from './client/files/remote-files.js';
export type { LogOptions } from './client/logs.js';
export type { PortForward, PortForwardOptions } from './client/port-forward.js';
export type { PreviewLink, PreviewLinkOptions } from './client/preview.js';
export type { CallOptions, InstanceRef } from './client/rest-client.js';
export type { AttachOptions, RemoteCommand, SpawnOptions } from './client/spawn.js';
export type { SyncOptions, SyncProgress, SyncRound } from './client/sync/options.js';
export type { TokenOptions } from './client/tokens.js';
export type { ExecResult, ExecState } from './protocol/exec-result.js';
export type { FileInfo } from './protocol/files.js';
export type {
  ActivitySummary,
  IndexedContainer,
  IndexedPod,
  InstanceIndex,
  VerbCheck,
  VerbSummary,
} from './protocol/index-document.js';
export type { CommandInfo } from './protocol/resumable.js';
export type { TokenStatus } from './protocol/tokens.js';
export type { Gateway, GatewayConfig };

export interface GatewayOptions {
  /** Default: JSON lines on stdout. */
  readonly log?: Logger;
}

/**
 * Starts a gateway from a config file's path, or from the settings themselves, whose paths are then
 * relative to the working directory. It handles no signals: call `drain` or `close`.
 */
export async function startGateway(
  config: string | GatewayConfig,
  options: GatewayOptions = {},
): Promise<Gateway> {
  // Loaded here, so that a program that only uses the client does not pay for the server.
  const [{ finishConfig, loadConfig }, { runGateway }, { createLog }] = await Promise.all([
    import('./gateway/config.js'),
    import('./gateway/gateway.js'),
    import('./support/log.js'),
  ]);
  const finished = typeof config === 'string' ? await loadConfig(config) : finishConfig(config);
  return runGateway(finished, options.log ? { logger: options.log, droppedLines: () => 0 } : createLog());
}
