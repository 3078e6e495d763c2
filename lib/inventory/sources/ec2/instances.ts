// Reads EC2 instances as machines.
import { DescribeInstancesCommand, EC2Client, type DescribeInstancesRequest } from '@aws-sdk/client-ec2';
import { chunk } from 'es-toolkit';
import pMap from 'p-map';
import type { Config } from '../../../model/api/config.ts';
import type { MachineEvent } from '../../../model/api/event.ts';
import { sourceSpecSchema, type SourceSpec } from '../../../model/api/source.ts';
import { SECOND } from '../../../util/duration.ts';
import { messageOf } from '../../../util/problem.ts';
import { admitter, type RecordResult } from '../../admit.ts';
import type { Listing } from '../../listing.ts';
import { confirmer, listingOf, type RecordResults } from '../snapshot.ts';
import type { Meaning, Snapshot } from '../types.ts';
import { instanceDraft } from './draft.ts';
import { isInstanceId, type Ec2Hint } from './hints.ts';

const PAGE_SIZE = 1000;
const MAX_FILTER_VALUES = 200;
const REGIONS_AT_ONCE = 4;

/** EC2's answers lag behind its changes. A listing is dated back, so that it cannot undo a fresher read. */
const CONSISTENCY_LAG = 5 * SECOND;

const clients = new Map<string, EC2Client>();

function clientFor(region: string): EC2Client {
  const client =
    clients.get(region) ?? new EC2Client({ region, requestHandler: { socketTimeout: 60 * SECOND } });
  clients.set(region, client);
  return client;
}

interface Query {
  region: string;
  /** Undefined for every instance. */
  ids?: string[];
}

async function describe(
  { region, ids }: Query,
  source: SourceSpec,
  abortSignal?: AbortSignal,
): Promise<RecordResults> {
  const admit = admitter(source);
  const verdicts: RecordResults = new Map();
  // With InstanceIds in place of a filter, one unknown id would fail the whole call.
  const request: DescribeInstancesRequest = {
    MaxResults: PAGE_SIZE,
    Filters: ids && [{ Name: 'instance-id', Values: ids }],
  };
  do {
    const page = await clientFor(region)
      .send(new DescribeInstancesCommand(request), { abortSignal })
      .catch((cause: unknown) => {
        throw new Error(`EC2 in ${region}: ${messageOf(cause)}`, { cause });
      });
    for (const instance of page.Reservations?.flatMap(({ Instances = [] }) => Instances) ?? []) {
      const gone = instance.State?.Name === 'terminated';
      verdicts.set(instance.InstanceId ?? '', admit(instanceDraft(instance, region), { gone }));
    }
    request.NextToken = page.NextToken;
  } while (request.NextToken);
  return verdicts;
}

async function describeAll(
  queries: Query[],
  source: SourceSpec,
  signal?: AbortSignal,
): Promise<RecordResults> {
  const results = await pMap(queries, (query) => describe(query, source, signal), {
    concurrency: REGIONS_AT_ONCE,
  });
  return new Map(results.flatMap((verdicts) => [...verdicts]));
}

const queriesFor = (region: string, ids: string[]): Query[] =>
  chunk([...new Set(ids)], MAX_FILTER_VALUES).map((batch) => ({ region, ids: batch }));

/**
 * Reads the hinted instances. One that is terminated or no longer counts is deleted. One that EC2 does
 * not show is in no part of the listing: it may be too new to see.
 */
export async function readInstances(
  hints: Ec2Hint[],
  source: SourceSpec,
  signal?: AbortSignal,
): Promise<Listing> {
  // An instance outside the pulled regions would be deleted by the next pull.
  const regions =
    (source.type === 'ec2' ? source.pull?.regions : undefined) ?? hints.map(({ region }) => region);
  const idsIn = (region: string): string[] =>
    hints.filter((hint) => hint.region === region).map((hint) => hint.instanceId);
  const queries = [...new Set(regions)].flatMap((region) => queriesFor(region, idsIn(region)));
  const verdicts = await describeAll(queries, source, signal);
  const orDeleted = (verdict: RecordResult): RecordResult =>
    verdict.kind === 'excluded' && verdict.id !== undefined ? { kind: 'deleted', id: verdict.id } : verdict;
  return listingOf(new Map([...verdicts].map(([id, verdict]) => [id, orDeleted(verdict)])));
}

export async function listEc2(regions: string[], source: SourceSpec, signal: AbortSignal): Promise<Snapshot> {
  const startedAt = new Date(Date.now() - CONSISTENCY_LAG).toISOString();
  const read = (queries: Query[]): Promise<RecordResults> => describeAll(queries, source, signal);
  const all = (): Promise<RecordResults> => read(regions.map((region) => ({ region })));
  const some = (ids: string[]): Promise<RecordResults> =>
    read(regions.flatMap((region) => queriesFor(region, ids.filter(isInstanceId))));
  return { listing: listingOf(await all()), startedAt, confirmGone: confirmer(source, { all, some }) };
}

/** Reads the instance that an event names, since EC2's events come late, twice or out of order. */
export async function reread(hint: Ec2Hint, config: Config): Promise<Meaning> {
  const declared = config.sources.filter(({ spec }) => spec.type === 'ec2');
  const sources =
    declared.length > 0 ? declared : [{ name: 'ec2', spec: sourceSpecSchema.parse({ type: 'ec2' }) }];
  const meaning: Meaning = { events: [] };
  for (const { name: source, spec } of sources) {
    const time = new Date().toISOString();
    const { machines, deleted, rejected } = await readInstances([hint], spec, AbortSignal.timeout(10_000));
    meaning.events.push(
      ...machines.map((machine): MachineEvent => ({ type: 'machine.upserted', source, time, machine })),
      ...deleted.map((id): MachineEvent => ({ type: 'machine.deleted', source, time, id })),
    );
    meaning.refusal ??= rejected[0]?.message;
  }
  return meaning;
}
