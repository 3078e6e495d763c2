// Reads EC2 instances as machines.
import type { Instance } from '@aws-sdk/client-ec2';
import pMap from 'p-map';
import type { Config } from '../../../model/api/config.ts';
import type { MachineEvent } from '../../../model/api/event.ts';
import { sourceSpecSchema, type SourceSpec } from '../../../model/api/source.ts';
import { MINUTE } from '../../../util/duration.ts';
import { admitter, type Admit, type RecordResult } from '../../admit.ts';
import { Survey } from '../../mapping/survey.ts';
import { isSecretEntry } from '../../secret-fields.ts';
import { deletionCheck, listingOf, type RecordResults } from '../snapshot.ts';
import type { Meaning, Snapshot } from '../types.ts';
import { describeInstances, readHinted } from './describe.ts';
import { instanceDraft } from './draft.ts';
import { hintMessage, isInstanceId, type Ec2Hint } from './hints.ts';

const REGIONS_AT_ONCE = 4;

/** EC2's answers can lag this far behind its changes. A listing is dated back, so that it cannot undo a fresher read. */
const CONSISTENCY_LAG = 5 * MINUTE;

/** The pauses before an instance is read again, which add up to that lag. */
const REREAD_SECONDS = [5, 15, 60, 220];

/** States that pass by themselves, each with the one that follows. */
const NEXT_STATE = new Map([
  ['pending', 'running'],
  ['stopping', 'stopped'],
]);

const isTerminated = (instance: Instance): boolean => instance.State?.Name === 'terminated';

const admitInstance = (instance: Instance, region: string, admit: Admit): [string, RecordResult] => [
  instance.InstanceId ?? '',
  // EC2 gives whole instances, so a tag that one lacks is known to be absent.
  admit(
    instanceDraft(instance, region, () => true),
    { gone: isTerminated(instance) },
  ),
];

export async function listEc2(regions: string[], source: SourceSpec, signal: AbortSignal): Promise<Snapshot> {
  const startedAt = new Date(Date.now() - CONSISTENCY_LAG).toISOString();
  const survey = new Survey(source);
  const admit = admitter(source, survey);
  const read = async (ids?: string[]): Promise<RecordResults> => {
    const inRegion = async (region: string): Promise<[string, RecordResult][]> => {
      const verdicts: [string, RecordResult][] = [];
      for await (const instance of describeInstances(region, ids?.filter(isInstanceId), signal))
        verdicts.push(admitInstance(instance, region, admit));
      return verdicts;
    };
    return new Map((await pMap(regions, inRegion, { concurrency: REGIONS_AT_ONCE })).flat());
  };
  const listing = listingOf(await read());
  survey.addGapsTo(listing, 'EC2');
  return { listing, startedAt, confirmGone: deletionCheck(source, { all: read, some: read }) };
}

/** Whether the answer shows the change that the event told of. */
function showsChange(
  instance: Instance | undefined,
  { state, tags = [] }: NonNullable<Ec2Hint['expected']>,
): boolean {
  if (!instance) return false;
  if (isTerminated(instance)) return true;
  const shown = new Map(instance.Tags?.map(({ Key, Value = '' }) => [Key, Value]));
  return (
    (state === undefined || [state, NEXT_STATE.get(state)].includes(instance.State?.Name)) &&
    tags.every(([key, value]) => (shown.get(key) ?? null) === value)
  );
}

/** A tag that looks like a secret must not travel on in a message, so its change is not waited for again. */
function nextTry({ expected, tries = 0, ...hint }: Ec2Hint): Ec2Hint {
  const tags = expected?.tags?.filter(([key, value]) => !isSecretEntry(key, value, 'attributes'));
  return { ...hint, expected: { ...expected, tags }, tries: tries + 1 };
}

/**
 * Reads the instances that a hint names, since EC2's events come late, twice or out of order. One that is terminated
 * or no longer counts is deleted. An answer that does not show the event's change is set aside and asked for again,
 * until so much time has passed that the event must be the older of the two.
 */
export async function reread(hint: Ec2Hint, config: Config): Promise<Meaning> {
  const { region, expected, tries = 0 } = hint;
  const declared = config.sources.filter(({ spec }) => spec.type === 'ec2');
  const sources = (
    declared.length > 0 ? declared : [{ name: 'ec2', spec: sourceSpecSchema.parse({ type: 'ec2' }) }]
  )
    // An instance outside the pulled regions would be deleted by the next pull.
    .filter(({ spec }) => spec.type === 'ec2' && (spec.pull?.regions.includes(region) ?? true));
  const meaning: Meaning = { events: [] };
  if (sources.length === 0) return meaning;

  const { time, instances } = await readHinted(hint);
  const delaySeconds = REREAD_SECONDS[tries];
  if (expected && delaySeconds !== undefined && !showsChange(instances[0], expected))
    return { events: [], again: { body: hintMessage(nextTry(hint)), delaySeconds } };

  const orDeleted = ([place, verdict]: [string, RecordResult]): [string, RecordResult] => [
    place,
    verdict.kind === 'excluded' && verdict.id !== undefined ? { kind: 'deleted', id: verdict.id } : verdict,
  ];
  for (const { name: source, spec } of sources) {
    const admit = admitter(spec);
    const verdicts = instances.map((instance) => orDeleted(admitInstance(instance, region, admit)));
    const { machines, deleted, rejected } = listingOf(new Map(verdicts));
    meaning.events.push(
      ...machines.map((machine): MachineEvent => ({ type: 'machine.upserted', source, time, machine })),
      ...deleted.map((id): MachineEvent => ({ type: 'machine.deleted', source, time, id })),
    );
    meaning.refusal ??= rejected[0]?.message;
  }
  return meaning;
}
