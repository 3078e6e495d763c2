import { expect } from 'vitest';
import { blur } from './blur.ts';

const isNested = (value) => typeof value === 'object' && value !== null;
const show = (value) => JSON.stringify(value)?.slice(0, 200);

/** What `now` lacks of `then`, a line for each. It may have more fields, and longer lists. */
function lacks(now, then, path) {
  const differs = [`${path}: release 1 had ${show(then)}, and this has ${show(now)}`];
  if (!isNested(then)) return now === then ? [] : differs;
  if (!isNested(now) || Array.isArray(now) !== Array.isArray(then)) return differs;
  if (!Array.isArray(then))
    return Object.entries(then).flatMap(([key, value]) => lacks(now[key], value, `${path}.${key}`));
  // Plain values and tuples have an order. Records do not.
  if (then.every(isNested)) return lacksRecords(now, then, path);
  const rest = [...now];
  const isFound = (one) =>
    rest.splice(0, rest.findIndex((other) => !lacks(other, one, '').length) + 1).length;
  return then.every(isFound) ? [] : differs;
}

function lacksRecords(now, then, path) {
  const rest = [...now];
  // The largest first, so that a record cannot take the match of one that has all its fields and more.
  const largestFirst = then.toSorted((a, b) => JSON.stringify(b).length - JSON.stringify(a).length);
  const unmatched = largestFirst.filter((one) => {
    const index = rest.findIndex((other) => lacks(other, one, '').length === 0);
    return index < 0 || !rest.splice(index, 1);
  });
  return unmatched.flatMap((one) => {
    const name = `${path}[${one.pk ? `${one.pk} ${one.sk}` : (one.name ?? then.indexOf(one))}]`;
    const nearest = rest.map((other) => lacks(other, one, name)).sort((a, b) => a.length - b.length);
    return nearest[0] ?? lacks(undefined, one, name);
  });
}

/** Everything that release 1 had is still there, with an equal value. */
export function expectToContain(now, then) {
  expect(then, 'the fixture').toBeDefined();
  expect(lacks(blur(now), blur(then), '')).toEqual([]);
}
