import { defineConfig } from 'vitest/config';

const setupFiles = ['test/support/setup.ts'];
const globalSetup = ['test/support/scratch.ts'];
// The time limits only end a test that hangs, so they leave room for a slow and busy machine.
const inProcess = { setupFiles, globalSetup, testTimeout: 180_000 };
const realComponents = {
  setupFiles,
  globalSetup: [...globalSetup, 'test/support/global-setup.ts'],
  testTimeout: 300_000,
  hookTimeout: 600_000,
};
// The workers leave no core for V8's background threads, and little here runs long enough to repay them.
const innerLoop = {
  isolate: false,
  execArgv: ['--no-turbo-inlining', '--single-threaded-gc'],
  experimental: { fsModuleCache: true },
};

export default defineConfig({
  test: {
    maxWorkers: 2,
    projects: [
      {
        test: {
          name: 'unit',
          include: ['test/{unit,heavy}/**/*.test.ts'],
          // CDK's own validator takes seconds to load, and only warns. The system tests run cfn-lint.
          env: { CDK_VALIDATION: 'false' },
          ...inProcess,
          ...innerLoop,
        },
      },
      {
        test: {
          name: 'integration',
          include: ['test/integration/**/*.test.ts', 'test/release-1/*.test.ts'],
          // GOGC lets an API server start with a quarter less work.
          env: { GOGC: '400', REUSE_THREADS: process.env.REUSE_THREADS ?? '1' },
          ...realComponents,
          ...innerLoop,
        },
      },
      { test: { name: 'storm', include: ['test/chaos/*.test.ts'], ...realComponents } },
      { test: { name: 'kubelet', include: ['test/system/kubelet/*.test.ts'], ...realComponents } },
      { test: { name: 'aws', include: ['test/system/aws/*.test.ts'], ...realComponents } },
      { test: { name: 'impact', include: ['test/system/impact/*.test.ts'], ...realComponents } },
      // It needs the npm registry, which the other system tests' network namespace cannot reach.
      { test: { name: 'package', include: ['test/system/*.test.ts'], ...realComponents } },
    ],
  },
});
