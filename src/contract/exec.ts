import { allVerbs, type Contract, type ExecVerb, type ServiceVerb } from './contract.js';
import type { Manifest } from './dot-path.js';
import { Refusal } from './refusal.js';

export const MAX_TIMEOUT_SECONDS = 120;
export const MAX_OUTPUT_BYTES = 262_144;

/** The verb as one that leads to a Service. For exec, that is the agent's exec port. */
export function serviceVerbOf(
  contract: Contract,
  exec: ServiceVerb | ExecVerb,
  object: Manifest,
): ServiceVerb {
  if (exec.type !== 'exec') return exec;
  const refuse = (problem: string): Refusal => new Refusal(409, 'contract', `${contract.owner}: ${problem}`);
  if (exec.maxTimeoutSeconds < 0 || exec.maxTimeoutSeconds > MAX_TIMEOUT_SECONDS) {
    throw refuse(`exec.maxTimeoutSeconds must be from 0 to ${MAX_TIMEOUT_SECONDS}`);
  }
  if (exec.maxOutputBytes < 0 || exec.maxOutputBytes > MAX_OUTPUT_BYTES) {
    throw refuse(`exec.maxOutputBytes must be from 0 to ${MAX_OUTPUT_BYTES}`);
  }
  if (!contract.tokenSecretPath && !contract.tokenSecretName) throw refuse('exec needs a tokenSecretPath');
  if (!exec.sync) throw refuse('exec needs the component to have a "sync" endpoint with a Service');
  contract.checkReady?.(object);
  return { ...exec.sync, type: 'http', port: 'exec', upstreamPath: '/exec', sendsToken: true };
}

/** Those whose commands live in an agent, and so can outlast a call. */
export function interactiveVerbs(contract: Contract): ExecVerb[] {
  return allVerbs(contract).flatMap(([, verb]) =>
    verb.type === 'exec' && verb.isInteractive && !verb.isOfPods ? [verb] : [],
  );
}
