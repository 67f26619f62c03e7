import { defineConfig } from 'vitest/config';

const timeouts = { testTimeout: 60_000, hookTimeout: 120_000, expect: { poll: { timeout: 10_000 } } };

export default defineConfig({
  test: {
    projects: [
      { test: { name: 'local', include: ['test/**/*.test.js'], exclude: ['test/cluster/**'], ...timeouts } },
      { test: { name: 'cluster', include: ['test/cluster/*.test.js'], fileParallelism: false, ...timeouts } },
    ],
  },
});
