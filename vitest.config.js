import { defineConfig } from 'vitest/config';

const shared = {
  setupFiles: ['test/support/setup.js'],
  testTimeout: 60_000,
  hookTimeout: 120_000,
  expect: { poll: { timeout: 10_000 } },
};

export default defineConfig({
  test: {
    // Most tests wait on other processes, so more workers than cores is quicker.
    maxWorkers: 3,
    projects: [
      { test: { name: 'local', include: ['test/**/*.test.js'], exclude: ['test/cluster/**'], ...shared } },
      { test: { name: 'cluster', include: ['test/cluster/*.test.js'], fileParallelism: false, ...shared } },
    ],
  },
});
