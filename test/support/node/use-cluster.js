import { afterAll, beforeAll, beforeEach } from 'vitest';
import { startNodeCluster } from './cluster.js';

/** One cluster for a file's tests. Gives a function that gives it. */
export function useNodeCluster(users, getImages = () => ({})) {
  let cluster;
  beforeAll(async () => {
    cluster = await startNodeCluster(users, { images: getImages() });
  });
  afterAll(() => cluster?.stop());
  beforeEach(({ onTestFailed }) => onTestFailed(async () => console.error(await cluster.kubelet.describe())));
  return () => cluster;
}
