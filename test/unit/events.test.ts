import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { decodeMessage, encodeMessage } from '../../lib/aws/event-message.ts';
import { inGroupOrder } from '../../lib/aws/sqs-batch.ts';
import { unwrap } from '../../lib/inventory/envelopes.ts';
import { resolveEvent } from '../../lib/inventory/order.ts';
import { eventSchema } from '../../lib/model/api/event.ts';
import { InputError } from '../../lib/util/problem.ts';
import { deletion, upsert } from '../support/documents.ts';

const NOW = Date.parse('2026-03-04T12:00:00Z');
const arrival = (event, sentAt = NOW, place = 0) => ({
  event: eventSchema.parse(event),
  id: 'e',
  sentAt,
  place,
});
const inRack = (rack, more) => upsert({ name: 'm', rack }, more);
const settle = (arrivals) =>
  arrivals.reduce((present, next) => resolveEvent(next, present, NOW).record ?? present, undefined);
const rackAfter = (...arrivals) => settle(arrivals).machine?.rack ?? null;

describe('order', () => {
  it('gives the same record under any order and repetition', () => {
    const at = (second) => ({ time: new Date(NOW - second * 1000).toISOString() });
    const events = fc
      .constantFrom((version) => ({ version }), at)
      .chain((order) =>
        fc
          .array(fc.tuple(fc.nat(4), fc.constantFrom('a', 'b', null)), { minLength: 1 })
          .map((all) =>
            all.map(([rank, rack]) => arrival(rack ? inRack(rack, order(rank)) : deletion('m', order(rank)))),
          ),
      );
    const withShuffle = events.chain((all) =>
      fc.tuple(fc.constant(all), fc.shuffledSubarray([...all, ...all], { minLength: all.length * 2 })),
    );
    fc.assert(
      fc.property(withShuffle, ([all, shuffled]) => void expect(settle(shuffled)).toEqual(settle(all))),
    );
  });

  it('goes by version, and gives a tie to the delete', () => {
    expect(
      rackAfter(arrival(inRack('new', { version: 10 })), arrival(inRack('old', { version: 9 }), NOW + 1)),
    ).toBe('new');
    expect(rackAfter(arrival(deletion('m', { version: 1 })), arrival(inRack('a', { version: 1 })))).toBe(
      null,
    );
  });

  it('tells times apart by the microsecond and across zones', () => {
    const [late, early] = ['2026-03-04T12:00:00.000002+01:00', '2026-03-04T11:00:00.000001Z'];
    for (const [winner, loser] of ['ab', 'ba']) {
      expect(
        rackAfter(arrival(inRack(winner, { time: late })), arrival(inRack(loser, { time: early }))),
      ).toBe(winner);
    }
  });

  it('falls back on the send time, then the place in the array', () => {
    expect(rackAfter(arrival(inRack('late'), NOW, 0), arrival(inRack('early'), NOW - 1, 5))).toBe('late');
    expect(rackAfter(arrival(inRack('second'), NOW, 1), arrival(deletion('m'), NOW, 0))).toBe('second');
  });

  it('refuses what cannot be compared, or is dated ahead', () => {
    const versioned = settle([arrival(inRack('a', { version: 1 }))]);
    expect(resolveEvent(arrival(inRack('b')), versioned, NOW).reason).toMatch(
      /by time, and the stored record by version/,
    );
    expect(
      resolveEvent(arrival(inRack('b', { time: '2026-03-04T12:05:01Z' })), undefined, NOW).reason,
    ).toMatch(/five minutes ahead/);
    expect(resolveEvent(arrival(inRack('b', { time: '2026-03-04T12:05:00Z' })), undefined, NOW).verdict).toBe(
      'newer',
    );
  });

  it('starts anew when forced, once, and for good', () => {
    const old = arrival(inRack('old', { version: 99 }), NOW - 9);
    const forced = arrival(inRack('forced', { version: 1, force: true }), NOW - 5);
    expect(rackAfter(old, forced, old)).toBe('forced');
    expect(rackAfter(old, forced, arrival(inRack('next', { version: 2 })), forced)).toBe('next');
  });
});

describe('envelopes', () => {
  const event = inRack('a');
  const sns = (inner) => ({ Type: 'Notification', MessageId: 's', Message: JSON.stringify(inner) });
  const bridge = (detail, type = 'Inventory') => ({ id: 'b', 'detail-type': type, source: 'cmdb', detail });
  const cloud = (more) => ({
    specversion: '1.0',
    id: 'c',
    source: '/cmdb',
    type: 'machine.upserted',
    ...more,
  });

  it.each([
    ['bare', event, 1],
    ['an array', [event, event], 2],
    ['SNS', sns([event, event]), 2],
    ['EventBridge', bridge(event), 1],
    ['EventBridge that states the type', bridge({ machine: event.machine }, 'machine.upserted'), 1],
    ['EventBridge through SNS', sns(bridge(event)), 1],
    ['a CloudEvent', cloud({ data: { machine: event.machine } }), 1],
    ['a CloudEvent in base64', cloud({ data_base64: btoa(JSON.stringify(event)) }), 1],
    ['a batch of CloudEvents', [cloud({ data: event }), cloud({ data: JSON.stringify(event) })], 2],
  ])('opens %s', (_name, body, count) => {
    expect(unwrap(JSON.stringify(body)).map(({ value }) => value)).toEqual(Array(count).fill(event));
  });

  it.each([
    ['{', /the body is not usable JSON/],
    [JSON.stringify({ ...sns(0), Message: 'hello' }), /the SNS message is not usable JSON/],
    [`${'['.repeat(20)}1${']'.repeat(20)}`, /layers/],
    [`${'{"a":'.repeat(100_000)}1${'}'.repeat(100_000)}`, /nested too deeply/],
  ])('refuses bad body %#', (body, reason) => expect(() => unwrap(body)).toThrow(reason));

  it('answers any envelope with contents or a clear error', () => {
    const wrapped = fc.tuple(
      fc.constantFrom(
        sns,
        bridge,
        (data) => cloud({ data }),
        (data_base64) => cloud({ data_base64 }),
      ),
      fc.jsonValue(),
    );
    fc.assert(
      fc.property(wrapped, ([wrap, value]) => {
        try {
          for (const content of unwrap(JSON.stringify(wrap(value))))
            expect(eventSchema.safeParse(content.value).success).toBe(false);
        } catch (thrown) {
          expect(thrown).toBeInstanceOf(InputError);
        }
      }),
      { numRuns: 1000 },
    );
  });
});

it('sends any body on unchanged, in characters that SQS accepts and with room for the stamp', () => {
  const check = (body) => {
    const { MessageBody, MessageAttributes } = encodeMessage({
      body,
      id: 'first',
      sentAt: 5,
      place: 2,
      reason: 'why',
    });
    expect(MessageBody).toMatch(/^[\t\n\r -\ufffd]{1,240000}$/);
    const decoded = decodeMessage(
      { id: 'second', body: MessageBody, sentAt: 9 },
      (name) => MessageAttributes[name].StringValue,
    );
    expect(decoded).toEqual({ body, id: 'first', sentAt: 5, place: 2, reason: 'why' });
  };
  fc.assert(fc.property(fc.string({ unit: 'binary' }), check), { examples: [[''], ['x'.repeat(1 << 20)]] });
});

it('fails the rest of a FIFO group after one failure, and no other group', async () => {
  const records = ['a1', 'b1', 'a2', 'a3', 'b2'].map((messageId) => ({
    messageId,
    attributes: { MessageGroupId: messageId[0] },
  }));
  const tried = [];
  const { batchItemFailures } = await inGroupOrder({ Records: records }, async ({ messageId }) => {
    tried.push(messageId);
    if (messageId === 'a2') throw new Error('failed');
  });
  const failed = batchItemFailures.map(({ itemIdentifier }) => itemIdentifier);
  expect([failed, tried]).toEqual([
    ['a2', 'a3'],
    ['a1', 'b1', 'a2', 'b2'],
  ]);
});

it('lets an event that was sent after a forced one stand, whichever arrives first', () => {
  const forced = arrival(inRack('forced', { version: 3, force: true }), NOW - 2);
  const later = arrival(inRack('later', { version: 4 }), NOW - 1);
  expect([rackAfter(forced, later), rackAfter(later, forced)]).toEqual(['later', 'later']);
});
