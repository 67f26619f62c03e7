import { expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { finishConfig } from '../../../dist/gateway/config.js';
import { FilesStore } from '../../../dist/sources/files/store.js';
import { service } from '../../support/gateway/manifests.js';
import { scratch, write } from '../../support/processes.js';

function storeOf(services) {
  const folder = scratch();
  const documents = Array.from({ length: services }, (_, index) => stringify(service(`s${index}`, 'ns')));
  write(folder, 'many.yaml', documents.join('---\n'));
  return { folder, store: new FilesStore(folder, finishConfig({}).catalog) };
}

test('adding a file parses no other', async () => {
  const { folder, store } = storeOf(2);
  await store.reload();
  const before = await store.service('ns', 's0');
  write(folder, 'added.yaml', stringify(service('added', 'ns')));
  await store.reload();
  expect(await store.service('ns', 'added')).toBeDefined();
  expect(await store.service('ns', 's0')).toBe(before);
});

test('other work goes on between the documents of a large file', async () => {
  const { store } = storeOf(1000);
  let turns = 0;
  // A timer, which cannot fire again and again during a short wait for the disk.
  const timer = setInterval(() => turns++, 10);
  onTestFinished(() => clearInterval(timer));
  await store.reload();
  expect(turns).toBeGreaterThan(5);
});
