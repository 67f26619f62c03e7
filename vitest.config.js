import { defineConfig } from 'vitest/config';

// No test calls a host that these would vouch for, and reading them triples the time that Node takes to start.
delete process.env.NODE_EXTRA_CA_CERTS;
// A machine that runs the tests may itself be a Pod.
delete process.env.KUBERNETES_SERVICE_HOST;

const shared = {
  setupFiles: ['test/support/setup.js'],
  testTimeout: 60_000,
  hookTimeout: 120_000,
  expect: { poll: { timeout: 10_000 } },
};

export default defineConfig({
  test: {
    // Most tests wait on other processes, so more workers than cores is quicker.
    maxWorkers: 4,
    projects: [
      {
        test: {
          name: 'local',
          include: ['test/**/*.test.js'],
          exclude: ['test/cluster/**', 'test/browser/**', 'test/node/**'],
          ...shared,
        },
      },
      { test: { name: 'cluster', include: ['test/cluster/*.test.js'], fileParallelism: false, ...shared } },
      {
        test: {
          name: 'node',
          include: ['test/node/*.test.js'],
          fileParallelism: false,
          ...shared,
          // The node's CPU is emulated.
          testTimeout: 600_000,
          hookTimeout: 1_200_000,
          expect: { poll: { timeout: 120_000, interval: 1000 } },
        },
      },
      {
        test: {
          name: 'browser',
          include: ['test/browser/*.test.js'],
          globalSetup: 'test/browser/chromium.js',
          ...shared,
        },
      },
    ],
  },
});
