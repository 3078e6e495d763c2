import { Command } from 'commander';
import { countByZone, type PlacedPool } from '../../placement/placement.ts';
import { firstToRetire, nextDomain } from '../../placement/pool-advice.ts';
import { findViolations } from '../../placement/violations.ts';
import { InputError } from '../../util/problem.ts';
import { didYouMean, plural, printable, quote } from '../../util/text.ts';
import { expectedOneOf } from '../../util/validation.ts';
import { EXIT } from '../exit.ts';
import * as option from '../options.ts';
import { note, paint, print, printJson, table } from '../output/terminal.ts';
import { movePool, readPlacements, type ClusterPlacement } from '../placements.ts';

const domainsOf = ({ cluster, placement }: ClusterPlacement): string[] => [
  ...new Set([
    ...cluster.failureDomains,
    ...[...placement.values()].flatMap(({ failureDomain }) => failureDomain ?? []),
  ]),
];

function grid(one: ClusterPlacement): string[] {
  const domains = domainsOf(one);
  const rows = [...one.placement.values()].map((pool) => {
    const counts = countByZone(pool.members, domains);
    const cell = (domain: string): string => {
      const count = counts.get(domain) ?? 0;
      return domain === pool.failureDomain ? paint('green', `[${count}]`) : ` ${count || '.'}`;
    };
    const state =
      pool.state === 'waiting' ? paint('yellow', `waiting for ${plural(pool.missing, 'member')}`) : pool.mode;
    const zoneless = pool.members.filter(({ zone }) => zone === undefined).length;
    return [
      pool.name,
      `${pool.members.length}/${pool.spec.replicas}`,
      ...domains.map(cell),
      String(zoneless || '.'),
      state,
    ];
  });
  return [
    paint('bold', printable(`cluster ${one.cluster.name}`)),
    ...table([['POOL', 'MEMBERS', ...domains, 'NO ZONE', 'PLACEMENT'], ...rows]),
    '',
  ];
}

async function overview(options: option.Options): Promise<void> {
  const clusters = await readPlacements(options);
  const violations = clusters.flatMap(({ cluster, placement, machines }) =>
    findViolations(cluster, placement, machines),
  );
  const pools = clusters.flatMap((one) =>
    [...one.placement.values()].map(({ members, spec, ...pool }) => ({
      ...pool,
      replicas: spec.replicas,
      members: members.length,
      domains: Object.fromEntries(countByZone(members, domainsOf(one))),
    })),
  );
  if (options.output === 'json') return printJson({ pools, violations });
  print(...clusters.filter(({ placement }) => placement.size > 0).flatMap(grid));
  print(
    pools.length > 0
      ? paint('dim', "Members by zone. [ ] marks the pool's domain.")
      : 'The configuration has no Pool.',
  );
  print(...violations.map(({ code, message }) => `${paint('yellow', code)}: ${message}`));
}

async function findPool(
  name: string,
  options: option.Options,
): Promise<ClusterPlacement & { pool: PlacedPool }> {
  const all = await readPlacements(options);
  const having = all.flatMap((one) =>
    [one.placement.get(name) ?? []].flat().map((pool) => ({ ...one, pool })),
  );
  const [found, another] = having.filter(
    ({ cluster }) =>
      having.length === 1 || [cluster.name, ...cluster.aliases].includes(options.cluster ?? cluster.name),
  );
  if (!found)
    throw new InputError(
      `there is no pool ${quote(name)}${options.cluster ? ` in ${quote(options.cluster)}` : ''}${didYouMean(
        name,
        all.flatMap(({ placement }) => [...placement.keys()]),
      )}`,
    );
  if (another) throw new InputError(`several clusters have a pool ${quote(name)}; pass --cluster NAME`);
  return found;
}

async function next(name: string, options: option.Options): Promise<void> {
  const { cluster, pool, observed } = await findPool(name, options);
  const failureDomain = nextDomain(pool, cluster.failureDomains, observed);
  if (options.output === 'json')
    printJson({ cluster: cluster.name, pool: name, state: pool.state, failureDomain });
  else if (failureDomain !== null) print(failureDomain);
  if (failureDomain !== null) return;
  note(`pool ${name} is not placed yet: it waits for ${plural(pool.missing, 'member')}`);
  process.exitCode = EXIT.unfinished;
}

async function remove(name: string, options: option.Options): Promise<void> {
  const { cluster, pool, observed } = await findPool(name, options);
  const { machine, reason = null } = firstToRetire(pool, cluster.failureDomains, observed) ?? {};
  const chosen = {
    machine: machine?.name ?? null,
    id: machine?.id ?? null,
    failureDomain: machine?.zone ?? null,
    reason,
  };
  if (options.output === 'json') printJson({ cluster: cluster.name, pool: name, ...chosen });
  else if (machine) print(printable(machine.name));
  note(machine ? `${machine.name} is ${reason ?? ''}` : `pool ${name} has no members`);
  if (!machine) process.exitCode = EXIT.unfinished;
}

async function move(name: string, domain: string | undefined, options: option.Options): Promise<void> {
  if (options.inventory !== undefined)
    throw new InputError('only a deployment stores decisions; leave out -i');
  const found = await findPool(name, { ...options, config: undefined });
  const { cluster, pool } = found;
  if (pool.mode !== 'automatic')
    throw new InputError(`pool ${name} is ${pool.mode} by its Pool document; change that instead`);
  if (domain !== undefined && !cluster.failureDomains.includes(domain))
    throw new InputError(`domain: ${expectedOneOf(cluster.failureDomains, domain)}`);
  const failureDomain = await movePool(found, name, domain, options);
  if (options.output === 'json')
    printJson({
      cluster: cluster.name,
      pool: name,
      failureDomain,
      previousFailureDomain: pool.failureDomain,
    });
  else print(`Pool ${name} is placed in ${failureDomain}.`);
}

export const command = new Command('placement')
  .summary('show where pools belong, and check that they are there')
  .description(
    'Shows pools by failure domains, with any violations, for a file or, without -i, for a deployment.',
  )
  .addOption(option.config())
  .addOption(option.inventory())
  .addOption(option.format())
  .addOption(option.sheet())
  .addOption(option.source())
  .addOption(option.defaultCluster())
  .addOption(option.stack())
  .addOption(option.output())
  .addHelpText(
    'after',
    option.examples('placement -c config -i machines.yaml', 'placement next control-plane -o json'),
  )
  .configureHelp({ showGlobalOptions: true })
  .action(overview);

const shared = (): option.Options => command.opts<option.Options>();
command
  .command('next <pool>')
  .description("name the domain for the pool's next machine")
  .action((pool: string) => next(pool, shared()));
command
  .command('remove <pool>')
  .description('name the machine to retire first')
  .action((pool: string) => remove(pool, shared()));
command
  .command('move <pool> [domain]')
  .description('place a pool anew: in this domain, or wherever it would go today')
  .action((pool: string, domain: string | undefined) => move(pool, domain, shared()));
