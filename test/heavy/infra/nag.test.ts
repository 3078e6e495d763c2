import { Aspects } from 'aws-cdk-lib';
import { Annotations, Match } from 'aws-cdk-lib/assertions';
import { AwsSolutionsChecks, NagSuppressions } from 'cdk-nag';
import { expect, it } from 'vitest';
import { CLI_POLICIES, actionsOf } from '../../support/iam.ts';
import { EVERY_OPTION, stackFor, synth } from './support.ts';

const wildcard = (regex, reason) => ({
  id: 'AwsSolutions-IAM5',
  appliesTo: [{ regex: String(regex) }],
  reason,
});

const SUPPRESSIONS = [
  { id: 'AwsSolutions-L1', reason: 'Node 24 is the long-term release on which the functions are tested.' },
  wildcard(/^Resource::\*$/, 'Listings and network interfaces have no narrower resource; see the last test.'),
  wildcard(/:secret:nodesync\/\w+\/clusters\/\*$/, 'Clusters join under this prefix without a redeployment.'),
  wildcard(/:secret:\*$/, 'A source that chooses secrets by tag is held to those tags by a condition.'),
  wildcard(/:cluster\/\*$/, "EKS shows a cluster's tags only to those who may describe it."),
  wildcard(/:s3:::cmdb\/exports\/\*$/, "The pattern is the user's own."),
];

function findings(context, suppressions) {
  const stack = stackFor(context);
  NagSuppressions.addStackSuppressions(stack, suppressions);
  Aspects.of(stack).add(new AwsSolutionsChecks({ reports: false }));
  const annotations = Annotations.fromStack(stack);
  const found = [
    ...annotations.findError('*', Match.anyValue()),
    ...annotations.findWarning('*', Match.anyValue()),
  ];
  return found.map(({ id, entry }) => `${id}: ${entry.data}`);
}

it.each([
  ['no options', {}],
  ['every option', EVERY_OPTION],
])("passes cdk-nag's AwsSolutions pack with %s", (_, context) => {
  expect(findings(context, SUPPRESSIONS)).toEqual([]);
});

it('has findings without the suppressions', () => {
  expect(findings({}, []).join()).toContain('AwsSolutions-IAM5');
});

it('allows on every resource only what cannot be allowed on fewer', () => {
  const template = synth(EVERY_OPTION);
  const unbounded = [...template.functionNames, ...Object.keys(CLI_POLICIES)]
    .flatMap(template.statementsOf)
    .filter(({ Resource }) => [Resource].flat().includes('*'));
  expect(
    actionsOf(unbounded).filter((action) => !/NetworkInterface|PrivateIpAddresses/.test(action)),
  ).toEqual([
    'cloudwatch:GetMetricData',
    'dynamodb:ListTables',
    'ec2:DescribeInstances',
    'ec2:DescribeSubnets',
    'eks:ListClusters',
    'lambda:GetAccountSettings',
    'lambda:ListEventSourceMappings',
    'secretsmanager:ListSecrets',
  ]);
});
