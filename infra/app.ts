import { App } from 'aws-cdk-lib';
import { InputError } from '../lib/util/problem.ts';
import { createStack } from './stack.ts';

try {
  const app = new App();
  createStack(app);
  app.synth();
} catch (thrown) {
  if (!(thrown instanceof InputError)) throw thrown;
  process.stderr.write(`error: ${thrown.message}\n`);
  process.exitCode = 2;
}
