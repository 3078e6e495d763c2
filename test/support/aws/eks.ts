import { ACCOUNT, REGION } from '../iam.ts';
import { refuse } from './refusal.ts';

const defaultUsername = (role) =>
  `${role.replace(':iam:', ':sts:').replace(/role.*\//, 'assumed-role/')}/{{SessionName}}`;

/** EKS's clusters and access entries, with the rules of its user guide. moto has no access entries. */
export class Eks {
  clusters = [];
  /** The IAM action of each call. */
  calls = [];
  /** Says which calls IAM refuses. */
  denies: (action: string, name: string) => boolean = () => false;
  /** How often each role has been deleted and made anew. An entry works only for the role that it was made for. */
  generations = {};

  add(name, { account = ACCOUNT, region = REGION, mode = 'API', vpc = {}, ...more } = {}) {
    const cluster = {
      name,
      arn: `arn:aws:eks:${region}:${account}:cluster/${name}`,
      status: 'ACTIVE',
      endpoint: 'https://127.0.0.1:1',
      accessConfig: { authenticationMode: mode },
      resourcesVpcConfig: {
        endpointPublicAccess: true,
        publicAccessCidrs: ['0.0.0.0/0'],
        clusterSecurityGroupId: 'sg-cluster',
        ...vpc,
      },
      tags: {},
      entries: {},
      ...more,
    };
    this.clusters.push(cluster);
    return cluster;
  }

  addEntry(cluster, principalArn, more = {}) {
    cluster.entries[principalArn] = {
      accessEntryArn: `${cluster.arn.replace(':cluster/', ':access-entry/')}/role/${crypto.randomUUID()}`,
      principalArn,
      type: 'STANDARD',
      username: defaultUsername(principalArn),
      kubernetesGroups: [],
      tags: {},
      policies: [],
      generation: this.generations[principalArn] ?? 0,
      ...more,
    };
    return cluster.entries[principalArn];
  }

  /** The entry by which a role signs in, if it has one that works. */
  login(cluster, role) {
    const entry = cluster.entries[role];
    return entry?.generation === (this.generations[role] ?? 0) ? entry : undefined;
  }

  serve({ method, url, input, account, region }) {
    const [kind, name, part, principal, policies] = url.pathname.split('/').slice(1).map(decodeURIComponent);
    const allow = (action) => {
      this.calls.push(`eks:${action}`);
      if (this.denies(action, name))
        refuse('AccessDeniedException', `not authorized to perform: eks:${action}`);
    };
    // A name is looked up in the caller's own account.
    const visible = this.clusters.filter(({ arn }) => arn.includes(`:${region}:${account}:`));
    if (kind === 'tags') {
      allow(method === 'POST' ? 'TagResource' : 'UntagResource');
      const all = visible.flatMap((cluster) => [cluster, ...Object.values(cluster.entries)]);
      const { tags } =
        all.find((one) => (one.arn ?? one.accessEntryArn) === name) ?? refuse('NotFoundException');
      for (const key of url.searchParams.getAll('tagKeys')) delete tags[key];
      return void Object.assign(tags, input.tags);
    }
    if (!name) return (allow('ListClusters'), { clusters: visible.map((cluster) => cluster.name) });
    const find = () =>
      visible.find((one) => one.name === name) ??
      refuse('ResourceNotFoundException', `No cluster found for name: ${name}.`);
    if (!part) return (allow('DescribeCluster'), { cluster: find() });

    const verb = principal ? { GET: 'Describe', POST: 'Update', DELETE: 'Delete' }[method] : 'Create';
    allow(policies ? 'ListAssociatedAccessPolicies' : `${verb}AccessEntry`);
    const cluster = find();
    if (cluster.accessConfig.authenticationMode === 'CONFIG_MAP')
      refuse(
        'InvalidRequestException',
        "The cluster's authentication mode must be API or API_AND_CONFIG_MAP.",
      );
    if (!principal) {
      if (cluster.entries[input.principalArn]) refuse('ResourceInUseException');
      return { accessEntry: this.addEntry(cluster, input.principalArn, input) };
    }
    const entry = cluster.entries[principal] ?? refuse('ResourceNotFoundException');
    if (policies) return { associatedAccessPolicies: entry.policies.map((policyArn) => ({ policyArn })) };
    if (verb === 'Delete') delete cluster.entries[principal];
    // An update resets what it leaves out.
    if (verb === 'Update')
      Object.assign(entry, {
        kubernetesGroups: input.kubernetesGroups ?? [],
        username: input.username ?? defaultUsername(principal),
      });
    return { accessEntry: entry };
  }
}
