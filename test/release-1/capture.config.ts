import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/release-1/capture.ts'],
    setupFiles: ['test/support/setup.ts'],
    testTimeout: 180_000,
  },
});
