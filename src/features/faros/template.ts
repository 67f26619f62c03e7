import { z } from 'zod';
import type { Contract } from '../../contract/contract.js';
import { contractOfDataPlane, dataPlaneSchema } from '../../contract/data-plane.js';
import { field, listAt, type Manifest, walk } from '../../contract/dot-path.js';
import { Refusal } from '../../contract/refusal.js';

const OPTION = /^sluice\.dev\/([-a-z]+)$/;

declare module '../../contract/contract.js' {
  interface Contract {
    /** The only kind of object that Faros' marker may be written on. */
    readonly runtimeResource?: { readonly group: string; readonly resource: string } | undefined;
    /** Of Faros' reaper. */
    readonly idleTimeoutSeconds?: number | undefined;
  }
}

// Templates belong to another project: unknown fields are ignored, and null counts as absent.
const templateSchema = z.object({
  metadata: z.object({ annotations: z.record(z.string(), z.unknown()).nullish() }),
  spec: z.object({
    instanceCRD: z.object({ group: z.string(), resource: z.string() }).nullish(),
    development: z.object({ idleTimeoutSeconds: z.int().min(0).nullish() }).nullish(),
    dataPlane: dataPlaneSchema.nullish(),
  }),
});

export function contractOfTemplate(
  name: string,
  manifest: Manifest | undefined,
  needsRuntimeNetwork = false,
): Contract {
  const owner = `Template "${name}"`;
  if (!manifest) throw new Refusal(404, 'contract', `${owner} does not exist`);
  const parsed = templateSchema.safeParse(manifest);
  if (!parsed.success) {
    const problems = parsed.error.issues.map((issue) => `${issue.path.join('.')}: ${issue.message}`);
    throw new Refusal(409, 'contract', `${owner} is malformed: ${problems.join('; ')}`);
  }
  const { metadata, spec } = parsed.data;
  const options = optionsIn(metadata.annotations ?? {});
  if (!spec.dataPlane && !options.pods) throw new Refusal(404, 'contract', `${owner} declares no data plane`);
  return {
    ...contractOfDataPlane({ owner, template: name, options }, spec.dataPlane ?? undefined),
    checkReady: needsRuntimeNetwork ? checkReadyOnRuntimeNetwork : checkReady,
    runtimeResource: spec.instanceCRD ?? undefined,
    idleTimeoutSeconds: spec.development?.idleTimeoutSeconds || undefined,
  };
}

function optionsIn(annotations: Manifest): Manifest {
  const options = Object.entries(annotations).flatMap(([name, value]) => {
    const key = OPTION.exec(name)?.[1]?.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());
    return key ? [[key, value]] : [];
  });
  return Object.fromEntries(options);
}

/** A command may run only in what the instance is now meant to be, and not in an earlier generation. */
function checkReady(instance: Manifest): void {
  const generation = walk(instance, 'metadata.generation');
  const ready = listAt(instance, 'status.conditions').find(
    (condition) => field(condition, 'type') === 'Ready',
  );
  const phase = walk(instance, 'status.phase');
  if (phase === 'Failed') throw unmet('status.phase is Failed', 409);
  if (phase !== 'Ready') throw unmet('status.phase is not Ready');
  if (field(ready, 'status') !== 'True') throw unmet('status.conditions has no true Ready condition');
  if (walk(instance, 'status.observedGeneration') !== generation) {
    throw unmet('status.observedGeneration is not metadata.generation');
  }
  if (field(ready, 'observedGeneration') !== generation) {
    throw unmet("the Ready condition's observedGeneration is not metadata.generation");
  }
}

function checkReadyOnRuntimeNetwork(instance: Manifest): void {
  checkReady(instance);
  if (walk(instance, 'status.farosNetworkPhase') !== 'runtime')
    throw unmet('status.farosNetworkPhase is not runtime', 409);
}

function unmet(problem: string, code: 409 | 503 = 503): Refusal {
  return new Refusal(code, 'resolve', `the instance is not ready: ${problem}`);
}
