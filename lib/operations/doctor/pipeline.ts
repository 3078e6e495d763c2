// Sends a probe in by each way that an event can take, and sees how far it gets.
import { PublishCommand, SNSClient } from '@aws-sdk/client-sns';
import { range } from 'es-toolkit';
import * as z from 'zod';
import { CLIENT_CONFIG, placeOf } from '../../aws/client-config.ts';
import { countDeadLetters } from '../../aws/dead-letters.ts';
import { putEvent } from '../../aws/event-bus.ts';
import type { Resources } from '../../aws/settings.ts';
import {
  PROBE_SOURCE,
  ROUTES,
  attempt,
  doubtful,
  failed,
  findingSchema,
  passed,
  unchecked,
  type Finding,
} from '../../model/stored/probe.ts';
import { SECOND } from '../../util/duration.ts';
import { plural } from '../../util/text.ts';
import { OPERATOR_POLICY, allOf, inspect, type Examination } from './examination.ts';

const CANNOT_INVOKE = `${OPERATOR_POLICY}, and look at the function's log`;

const findingsSchema = z.array(findingSchema);
const hasError = (findings: Finding[]): boolean => findings.some(({ result }) => result === 'error');

export const silent = (name: string): string =>
  `see that the ${name} function's trigger is on and that it is not throttled, then look for "probe not recorded" and other errors in its log`;
const keyFor = (service: string): string =>
  `a key of your own must allow ${service}.amazonaws.com kms:Decrypt and kms:GenerateDataKey*`;

/** Waits for a probe to reach reconcile, and says what the functions found on its way. */
async function follow(
  examination: Examination,
  route: string,
  from: string,
  ifLost = silent('ingest'),
): Promise<Finding[]> {
  const skipsIngest = route === ROUTES.sweepWake || route === ROUTES.watchWake;
  const look = async (): Promise<true | undefined> => {
    const [ingest, reconcile] = [
      await examination.seenBy('ingest', route),
      await examination.seenBy('reconcile', route),
    ];
    const isThrough = reconcile !== undefined && (ingest !== undefined || skipsIngest);
    return isThrough || hasError(ingest?.findings ?? []) || undefined;
  };
  const isOver = await examination.waitFor(look);
  const [ingest, reconcile] = [
    await examination.seenBy('ingest', route),
    await examination.seenBy('reconcile', route),
  ];
  const findings = [...(ingest?.findings ?? []), ...(reconcile?.findings ?? [])];
  if (isOver) return reconcile ? [passed(`a probe from ${from} reached reconcile`), ...findings] : findings;
  if (reconcile)
    return [
      failed(`ingest passed on a probe from ${from}, but left no note of it in the table`, silent('ingest')),
      ...findings,
    ];
  const [missed, remedy] = ingest || skipsIngest ? ['reconcile', silent('reconcile')] : ['ingest', ifLost];
  return [
    failed(`a probe from ${from} was not seen by ${missed} ${examination.within}`, remedy),
    ...findings,
  ];
}

function throughQueue(examination: Examination): Promise<Finding[]> {
  return attempt('send a probe to the event queue', OPERATOR_POLICY, async () => {
    await examination.deployment.queues.sendEvents([
      { body: JSON.stringify(examination.probe(ROUTES.queue)) },
    ]);
    const findings = await follow(examination, ROUTES.queue, 'the queue');
    if (hasError(findings)) return [...findings, unchecked('delayed follow-ups, and the rate of wake-ups')];
    return allOf(
      findings,
      follow(examination, ROUTES.followUp, 'a delayed follow-up'),
      measureRate(examination),
    );
  });
}

const RATE_PROBES = 10;

/** A cluster's wake-ups share a message group, which Lambda serves one at a time. */
async function measureRate(examination: Examination): Promise<Finding[]> {
  const probes = range(RATE_PROBES).map((index) => examination.probe(`rate ${index}`));
  await examination.deployment.queues.sendProbes(probes, 'rate');
  const times = await examination.waitFor(async () => {
    const seen = (await examination.sightings()).filter(({ route }) => route.startsWith('rate '));
    return seen.length === RATE_PROBES ? seen.map(({ at }) => at) : undefined;
  });
  if (!times)
    return [
      failed(
        `reconcile did not take ${RATE_PROBES} wake-ups in a row ${examination.within}`,
        silent('reconcile'),
      ),
    ];
  const rate = ((RATE_PROBES - 1) * SECOND) / Math.max(1, Math.max(...times) - Math.min(...times));
  return [
    passed(`one cluster takes up to ${rate.toFixed(1)} wake-ups a second, each for any number of events`),
  ];
}

function throughBus(examination: Examination, bus: string): Promise<Finding[]> {
  return inspect(`put a probe on the bus ${bus}`, async () => {
    const probe = examination.probe(`bus ${bus}`);
    const { name } = examination.deployment.settings;
    await putEvent({
      EventBusName: bus,
      Source: PROBE_SOURCE,
      DetailType: name,
      Detail: JSON.stringify(probe),
    });
    return follow(examination, probe.route, `the bus ${bus}`, `see that the bus exists; ${keyFor('events')}`);
  });
}

async function throughTopic(
  examination: Examination,
  TopicArn: string,
  isAsked: boolean,
): Promise<Finding[]> {
  if (!isAsked)
    return [
      unchecked(
        `the topic ${TopicArn}, whose other subscribers would get the probe too`,
        'pass --test-topics',
      ),
    ];
  const test = async (): Promise<Finding[]> => {
    const probe = examination.probe(`topic ${TopicArn}`);
    const client = new SNSClient({ ...CLIENT_CONFIG, region: placeOf(TopicArn).region });
    await client.send(new PublishCommand({ TopicArn, Message: JSON.stringify(probe) }));
    return follow(
      examination,
      probe.route,
      `the topic ${TopicArn}`,
      `see that the queue's subscription is confirmed; ${keyFor('sns')}`,
    );
  };
  return attempt(`publish to ${TopicArn}`, 'use credentials that may publish to it', test, unchecked);
}

function throughWebhook(
  examination: Examination,
  { functionName, url }: NonNullable<Resources['webhook']>,
): Promise<Finding[]> {
  const inside = attempt('invoke the webhook function', CANNOT_INVOKE, async () => {
    const findings = await examination.ask(functionName, findingsSchema);
    return hasError(findings)
      ? findings
      : allOf(findings, follow(examination, ROUTES.webhook, 'the webhook'));
  });
  // The operator cannot read the signing secret, so the URL is proved by the function's own refusal.
  const callUnsigned = async (): Promise<Finding[]> => {
    const { status } = await fetch(url, {
      method: 'POST',
      body: '{}',
      signal: AbortSignal.timeout(15 * SECOND),
    });
    if (status === 401) return [passed("the webhook's URL answers, and refuses an unsigned call")];
    const remedy =
      "a 403 means that the URL's permissions were removed or your organisation forbids public URLs; otherwise look at the function's log";
    return [
      failed(`the webhook's URL answered ${status} to an unsigned call, where the function says 401`, remedy),
    ];
  };
  return allOf(
    inside,
    attempt(`call ${url}`, 'run this where the internet can be reached', callUnsigned, unchecked),
  );
}

const deadLetters = ({ deployment }: Examination): Promise<Finding[]> =>
  inspect('count the dead letters', async () => {
    const count = await countDeadLetters(deployment);
    return [
      count > 0
        ? doubtful(`${plural(count, 'message')} set aside`, 'run `nodesync redrive`')
        : passed('no message is set aside'),
    ];
  });

export function checkPipeline(
  examination: Examination,
  { webhook, aws }: Resources,
  testTopics: boolean,
): Promise<Finding[]> {
  return allOf(
    throughQueue(examination),
    ...(aws?.buses ?? []).map((bus) => throughBus(examination, bus)),
    ...(aws?.topics ?? []).map((topic) => throughTopic(examination, topic, testTopics)),
    webhook ? throughWebhook(examination, webhook) : [],
    deadLetters(examination),
  );
}

const sweepSchema = z.object({ access: findingsSchema, sources: findingsSchema });

/** The sweep's own access, and every source as the sweep sees it. */
export function checkSweep(examination: Examination): Promise<Finding[]> {
  return attempt('invoke the sweep function', CANNOT_INVOKE, async () => {
    const { access, sources } = await examination.ask(
      examination.deployment.settings.sweepFunction,
      sweepSchema,
    );
    if (hasError(access)) return [...access, ...sources];
    return allOf(
      access,
      follow(examination, ROUTES.sweepEvent, "the sweep's events"),
      follow(examination, ROUTES.sweepWake, "the sweep's wake-ups"),
      sources,
    );
  });
}

export function checkWatch(examination: Examination, { watchFunction }: Resources): Promise<Finding[]> {
  return attempt('invoke the watch function', CANNOT_INVOKE, async () => {
    const findings = await examination.ask(watchFunction, findingsSchema);
    return hasError(findings)
      ? findings
      : allOf(findings, follow(examination, ROUTES.watchWake, "the watch's wake-ups"));
  });
}
