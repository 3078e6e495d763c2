import { Template } from 'aws-cdk-lib/assertions';
import { spawnSync } from 'node:child_process';
import { expect, it } from 'vitest';
import { awsTool } from '../../support/deployed-function.ts';
import { arn } from '../../support/iam.ts';
import { EVERY_OPTION, stackFor } from '../../heavy/infra/support.ts';

const IGNORED = {
  W3005: 'CDK makes each function depend on its role by name, although a reference implies that.',
};

/** conda-forge's launcher for cfn-lint is broken, so Python calls it. */
function lint(template) {
  const program = ['-c', 'from cfnlint.runner import main; main()'];
  const options = ['--format', 'json', '--ignore-checks', ...Object.keys(IGNORED)];
  const { stdout, stderr } = spawnSync(awsTool('python'), [...program, ...options], {
    input: JSON.stringify(template),
    encoding: 'utf8',
  });
  if (!stdout) throw new Error(`cfn-lint did not run: ${stderr}`);
  return JSON.parse(stdout).map(({ Rule, Message }) => `${Rule.Id} ${Message}`);
}

it.each([
  ['no options', {}],
  [
    'every option',
    {
      ...EVERY_OPTION,
      eventRules: [{ pattern: { source: ['cmdb'] }, eventBus: arn('events', 'event-bus/inventory') }],
    },
  ],
])('passes cfn-lint with %s', (_, context) => {
  expect(lint(Template.fromStack(stackFor(context)).toJSON())).toEqual([]);
});

it('would hear of a fault', () => {
  const queue = { Type: 'AWS::SQS::Queue', Properties: { VisibilityTimeout: -1 } };
  expect(lint({ Resources: { Queue: queue } }).join()).toContain('-1 is less than the minimum');
});
