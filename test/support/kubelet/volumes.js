import { chmodSync } from 'node:fs';
import { scratch, write } from '../processes.js';

/** A folder for each of a Pod's volumes, by name. They are written once, and never follow a change. */
export async function makeVolumes(cluster, pod) {
  const api = `/api/v1/namespaces/${pod.metadata.namespace}`;
  const pick = (data, items) => items?.map(({ key, path }) => [path, data[key]]) ?? Object.entries(data);
  const readers = {
    emptyDir: () => [],
    async configMap({ name, items, optional }) {
      const path = `${api}/configmaps/${name}`;
      if (optional && (await cluster.call('GET', path)).status === 404) return [];
      return pick((await cluster.mustCall('GET', path)).data, items);
    },
    async secret({ name, secretName = name, items }) {
      const { data } = await cluster.mustCall('GET', `${api}/secrets/${secretName}`);
      return pick(data, items).map(([path, value]) => [path, Buffer.from(value, 'base64')]);
    },
    async serviceAccountToken({ path }) {
      const account = `${api}/serviceaccounts/${pod.spec.serviceAccountName}`;
      return [[path, (await cluster.mustCall('POST', `${account}/token`, { spec: {} })).status.token]];
    },
    downwardAPI: ({ items }) => items.map(({ path, fieldRef }) => [path, fieldOf(pod, fieldRef)]),
    projected: async ({ sources }) => (await Promise.all(sources.map(filesOf))).flat(),
  };
  async function filesOf(source) {
    const [[type, settings]] = Object.entries(source);
    if (!readers[type]) throw new Error(`the kubelet stand-in has no ${type} volumes`);
    return readers[type](settings);
  }

  const folders = {};
  for (const { name, ...source } of pod.spec.volumes ?? []) {
    const files = await filesOf(source).catch(({ message }) => {
      throw new Error(`MountVolume.SetUp failed for volume "${name}" : ${message}`);
    });
    folders[name] = scratch();
    chmodSync(folders[name], source.emptyDir ? 0o777 : 0o755);
    for (const [path, content] of files) write(folders[name], path, content);
  }
  return folders;
}

export const fieldOf = (pod, { fieldPath }) => fieldPath.split('.').reduce((value, key) => value[key], pod);
