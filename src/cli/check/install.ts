import type { X509Certificate } from 'node:crypto';
import { pino } from 'pino';
import type { Config } from '../../config/config.js';
import type { FilesSettings } from '../../config/schema.js';
import { messageOf } from '../../contract/refusal.js';
import { traceSettingsIn } from '../../core/telemetry/trace-settings.js';
import { FEATURES, loadConfig, warningsIn } from '../../gateway/config.js';
import { openFilesSource } from '../../sources/files/source.js';
import { checkCertificate } from './certificate.js';
import { type Finding, findingsAbout } from './finding.js';
import { checkPods } from './pods.js';
import { takeSample } from './sample.js';

export interface CheckFlags {
  readonly config: string;
  /** The runtime namespaces, where the gateway's rights are narrowed. */
  readonly namespaces?: readonly string[];
}

const { ok, warn, fail } = findingsAbout('config');

/** Every check, in the order in which a fault would stop the gateway. Nothing is changed. */
export async function* checkInstall(flags: CheckFlags): AsyncGenerator<Finding> {
  let config: Config;
  try {
    config = await loadConfig(flags.config);
  } catch (error) {
    yield fail(messageOf(error), 'correct the file. Nothing else can be checked until then');
    return;
  }
  yield ok(`${flags.config} is valid`);
  for (const warning of warningsIn(config)) yield warn(warning);
  if (config.authorization === 'instance')
    yield warn(
      'anyone who can get an Instance can also write through it',
      'set authorization to "subresource"',
    );
  for (const { run, success, fix } of FEATURES.flatMap((feature) => feature.preflight?.(config) ?? [])) {
    yield await run().then(
      () => ok(success),
      (error: unknown) => fail(messageOf(error), fix),
    );
  }
  try {
    if (traceSettingsIn(process.env)) yield ok('the settings for traces are valid');
  } catch (error) {
    yield fail(messageOf(error), 'correct that variable. No replica can start until then');
  }

  const chain: readonly X509Certificate[] = yield* checkCertificate(config.listen.tls);
  if (config.files) yield* checkFiles(config.files, config);
  else yield* (await import('./cluster.js')).checkCluster(config, chain, flags.namespaces);
}

async function* checkFiles(files: FilesSettings, config: Config): AsyncGenerator<Finding> {
  const { ok, warn, fail } = findingsAbout('files');
  const source = await openFilesSource(files, config, pino({ enabled: false })).catch(messageOf);
  if (typeof source === 'string') {
    yield fail(source, 'correct that file, or the setting that names it');
    yield findingsAbout('pod').skip('not tried, since the files cannot be read');
    return;
  }
  try {
    yield ok('the manifests and the token files can be read');
    if (files.users.length === 0) yield warn('no one may call the gateway', 'add a user to files.users');
    const sample = yield* takeSample(config, source, undefined);
    yield* checkPods(config, source.store, sample);
  } finally {
    await source.close();
  }
}
