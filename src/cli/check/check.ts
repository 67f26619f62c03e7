import { pino } from 'pino';
import type { Config } from '../../config/config.js';
import type { FilesSettings } from '../../config/schema.js';
import { messageOf } from '../../contract/refusal.js';
import { traceSettingsIn } from '../../core/telemetry/trace-settings.js';
import { FEATURES, loadConfig, warningsIn } from '../../gateway/config.js';
import { openFilesSource } from '../../sources/files/source.js';
import { within } from '../../support/deadline.js';
import { checkCertificate } from './certificate.js';
import { checkPods } from './pods.js';
import { checkPublicUrl } from './public-url.js';
import { counts, reportOn } from './report.js';
import { takeSample } from './sample.js';

const DEADLINE_MS = 90_000;

interface CheckFlags {
  readonly config: string;
  /** The runtime namespaces, where the gateway's rights are narrowed. */
  readonly namespaces?: readonly string[];
}

const { ok, warn, fail } = reportOn('config');

export async function check(flags: CheckFlags): Promise<void> {
  try {
    await within(DEADLINE_MS, checkInstall(flags), () => {
      throw new Error(`it has taken ${DEADLINE_MS / 1000} s`);
    });
  } catch (error) {
    throw new Error(`the check did not finish: ${messageOf(error)}`);
  } finally {
    const { ok, FAIL, warn, skip } = counts;
    console.log(`\npassed: ${ok}, failed: ${FAIL}, warnings: ${warn}, not tried: ${skip}`);
  }
  if (counts.FAIL > 0) process.exitCode = 1;
}

/** Every check, in the order in which a fault would stop the gateway. Nothing is changed. */
async function checkInstall(flags: CheckFlags): Promise<void> {
  const config = await loadConfig(flags.config).catch(messageOf);
  if (typeof config === 'string') {
    fail(config, 'correct the file. Nothing else can be checked until then');
    return;
  }
  ok(`${flags.config} is valid`);
  for (const warning of warningsIn(config)) warn(warning);
  if (config.authorization === 'instance')
    warn('anyone who can get an Instance can also write through it', 'set authorization to "subresource"');
  for (const { run, success, fix } of FEATURES.flatMap((feature) => feature.preflight?.(config) ?? [])) {
    await run().then(
      () => ok(success),
      (error: unknown) => fail(messageOf(error), fix),
    );
  }
  try {
    if (traceSettingsIn(process.env)) ok('the settings for traces are valid');
  } catch (error) {
    fail(messageOf(error), 'correct that variable. No replica can start until then');
  }

  const chain = await checkCertificate(config.listen.tls);
  if (config.files) await checkFiles(config.files, config);
  else await (await import('./cluster.js')).checkCluster(config, chain, flags.namespaces);
  await checkPublicUrl(config);
}

async function checkFiles(files: FilesSettings, config: Config): Promise<void> {
  const { ok, warn, fail } = reportOn('files');
  const source = await openFilesSource(files, config, pino({ enabled: false })).catch(messageOf);
  if (typeof source === 'string') {
    fail(source, 'correct that file, or the setting that names it');
    reportOn('pod').skip('not tried, since the files cannot be read');
    return;
  }
  try {
    ok('the manifests and the token files can be read');
    if (files.users.length === 0) warn('no one may call the gateway', 'add a user to files.users');
    const sample = await takeSample(config, source, undefined);
    await checkPods(config, source.store, sample);
  } finally {
    await source.close();
  }
}
