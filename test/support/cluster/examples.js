import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseDocuments } from '../../../dist/support/documents.js';
import { slice } from '../gateway/manifests.js';
import { ROOT } from '../processes.js';

export const examplePath = (name, file) => join(ROOT, 'config/examples', name, file);
const read = (name, file) => parseDocuments(readFileSync(examplePath(name, file), 'utf8'), file);

export const exampleKinds = (...names) => names.flatMap((name) => read(name, 'gateway.yaml')[0].kinds);

/** Applies an example's manifests, with a workload named `namespace/name` behind each Service. */
export async function applyExample(world, name, edit = () => {}) {
  const objects = read(name, 'manifests.yaml')
    .flatMap((document) => document.items ?? document)
    .filter(({ metadata }) => metadata.name);
  edit(objects);
  for (const { metadata } of objects.filter(({ kind }) => kind === 'Service')) {
    const workload = await world.workload({ name: `${metadata.namespace}/${metadata.name}` });
    objects.push(slice(metadata.name, metadata.namespace, metadata.name, workload));
  }
  await world.apply(objects);
}

export const kindPath = (namespace, rest) =>
  `/apis/subresources.sluice.dev/v1alpha1/namespaces/${namespace}/${rest}`;
