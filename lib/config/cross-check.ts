// Faults that only show when documents are read together.
import { aliasResolver, type Config, type Named, type Pool } from '../model/api/config.ts';
import { DEFAULT_POLICY } from '../model/api/policy.ts';
import { keyFault, reservedFor, valueFault } from '../model/k8s/keys.ts';
import { didYouMean, quote } from '../util/text.ts';
import { expectedOneOf, type FieldPath } from '../util/validation.ts';

/** Reports a fault in the document from which `owner` was read. */
export type ReportError = (owner: object, path: FieldPath, message: string | undefined) => void;

export function crossCheck(config: Config, report: ReportError): void {
  const resolve = aliasResolver(config);
  const clusterNames = config.clusters.flatMap((cluster) => [
    { owner: cluster, path: ['metadata', 'name'], name: cluster.name },
    ...cluster.spec.aliases.map((name, index) => ({
      owner: cluster,
      path: ['spec', 'aliases', index],
      name,
    })),
  ]);
  const nameOf = (owner: Named<unknown>): Name => ({ owner, path: ['metadata', 'name'], name: owner.name });
  const poolNames = config.pools.map((pool) => ({ ...nameOf(pool), scope: resolve(pool.spec.cluster) }));
  for (const names of [clusterNames, config.rules.map(nameOf), config.sources.map(nameOf), poolNames])
    refuseRepeats(names, report);

  report(config.fleet, ['spec', 'startupTaint'], startupTaintFault(config, config.fleet.startupTaint));
  config.fleet.waves?.manual?.forEach((wave, index) => {
    // A manual gate on an empty wave would silently hold nothing back.
    if (!config.clusters.some(({ spec }) => spec.wave === wave))
      report(config.fleet, ['spec', 'waves', 'manual', index], `no Cluster is in wave ${wave}`);
  });
  for (const cluster of config.clusters) {
    const { startupTaint, failureDomains } = cluster.spec;
    report(cluster, ['spec', 'startupTaint'], startupTaintFault(config, startupTaint));
    const seen = new Set<string>();
    failureDomains.forEach((domain, index) => {
      const repeat = seen.has(domain) ? `${quote(domain)} is listed twice` : undefined;
      seen.add(domain);
      report(cluster, ['spec', 'failureDomains', index], repeat ?? valueFault('label', domain));
    });
  }
  for (const pool of config.pools) checkPool(pool, resolve(pool.spec.cluster), config, report);
}

interface Name {
  owner: { origin: string };
  path: FieldPath;
  name: string;
  scope?: string;
}

function refuseRepeats(names: Name[], report: ReportError): void {
  const seen = new Map<string, string>();
  for (const { owner, path, name, scope = '' } of names) {
    const first = seen.get(`${scope}\n${name}`);
    if (first) report(owner, path, `${quote(name)} is already used at ${first}`);
    else seen.set(`${scope}\n${name}`, owner.origin);
  }
}

function startupTaintFault(config: Config, key: string | undefined): string | undefined {
  if (!key || key.startsWith('nodesync.io/')) return keyFault(key || DEFAULT_POLICY.startupTaint);
  const owner = reservedFor(`taint:${key}:NoSchedule`);
  if (owner) return `${quote(key)} is reserved for ${owner}`;
  const rule = config.rules.find(({ spec }) => spec.taints.some((taint) => taint.key === key));
  return rule ? `the rule at ${rule.origin} sets this taint, which would never be lifted` : keyFault(key);
}

function checkPool(pool: Pool, clusterName: string, config: Config, report: ReportError): void {
  const { failureDomain, spread } = pool.spec;
  const domains = config.clusters.find(({ name }) => name === clusterName)?.spec.failureDomains;
  report(pool, ['metadata', 'name'], valueFault('label', pool.name));
  if (!domains) {
    const hint = didYouMean(
      clusterName,
      config.clusters.map(({ name }) => name),
    );
    report(pool, ['spec', 'cluster'], `no Cluster document is named ${quote(clusterName)}${hint}`);
  } else if (domains.length === 0) {
    report(pool, ['spec', 'cluster'], `cluster ${quote(clusterName)} lists no failureDomains`);
  } else if (failureDomain !== undefined && !domains.includes(failureDomain)) {
    report(pool, ['spec', 'failureDomain'], expectedOneOf(domains, failureDomain));
  }
  if (spread && failureDomain !== undefined)
    report(pool, ['spec', 'spread'], 'a pinned pool cannot be spread');
}
