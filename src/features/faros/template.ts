import { z } from 'zod';
import type { Contract } from '../../contract/contract.js';
import { contractOfDataPlane, dataPlaneSchema } from '../../contract/data-plane.js';
import type { Manifest } from '../../contract/dot-path.js';
import type { Kind, Templates } from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';
import { checkReady, checkReadyOnRuntimeNetwork } from './readiness.js';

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

export class FarosTemplates implements Templates {
  constructor(
    readonly kind: Kind,
    private readonly networkPhaseTemplates: readonly string[],
  ) {}

  contractOf(name: string, template: Manifest | undefined): Contract {
    return contractOfTemplate(name, template, this.networkPhaseTemplates.includes(name));
  }
}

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
  if (!spec.dataPlane) throw new Refusal(404, 'contract', `${owner} declares no data plane`);
  return {
    ...contractOfDataPlane(
      { owner, template: name, options: optionsIn(metadata.annotations ?? {}) },
      spec.dataPlane,
    ),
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
