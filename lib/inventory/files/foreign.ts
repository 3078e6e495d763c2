// Records of any JSON or YAML, found through a Source's `records`.
import { machineFields } from '../../model/api/machine.ts';
import type { SourceSpec } from '../../model/api/source.ts';
import { entriesOf } from '../../util/json.ts';
import { unknownExcept } from '../absent-fields.ts';
import { ORIGIN, isPresent, splitList, textOf, type Draft, type Remark, type Tells } from '../draft.ts';
import { readPairs, readTaints } from '../spellings.ts';

const SETTINGS = /^(node[_-]?)?(labels?|taints?|roles?)$/i;

/** A scalar, or a list of them between commas. */
function plainText(value: unknown): string | undefined {
  const texts = [value].flat().map(textOf);
  return texts.every(isPresent) ? textOf(texts.join(',')) : undefined;
}

/** Undefined where a value has the name of a machine's field, but not its shape. */
function asField(field: string, value: unknown): unknown {
  if (field === 'taints') return readTaints(value);
  if (field === 'roles' || field === 'addresses') return plainText(value) && splitList(plainText(value));
  if (field !== 'labels' && field !== 'attributes') return textOf(value);
  const pairs = readPairs(value);
  return pairs && Object.fromEntries(pairs.filter(([, item]) => typeof item !== 'object'));
}

/** As in a table: a key that is a machine's field fills it, and other plain values become attributes. */
function foreignDraft(record: Record<string, unknown>, tells: Tells): Draft {
  const attributes: Draft = {};
  const remarks: Remark[] = [];
  const draft: Draft = { [ORIGIN]: { record: () => record, tells, remarks } };
  const remark = (path: string): void =>
    void remarks.push(["no machine gets these facts, since the Source's fields do not map them", path]);

  for (const [key, value] of Object.entries(record)) {
    const isField = Object.hasOwn(machineFields.shape, key);
    const field = isField ? asField(key, value) : undefined;
    if (field !== undefined) draft[key] = field;
    else if ((isField || SETTINGS.test(key)) && (textOf(value) ?? Object.keys(value ?? {})[0])) remark(key);
    if (field === undefined && !key.startsWith('_')) {
      const text = plainText(value);
      if (text !== undefined || value === null) attributes[key] = text ?? null;
    }
    for (const [inner] of entriesOf(field ? undefined : value))
      if (SETTINGS.test(inner)) remark(`${key}.${inner}`);
  }
  draft.attributes = { ...attributes, ...(draft.attributes as Draft | undefined) };
  return draft;
}

/** Reads the records of one file. A key that none of them has is an unknown fact. */
export function foreignReader(source: SourceSpec): (record: Record<string, unknown>) => Draft {
  const present = new Set<string>();
  const tells = unknownExcept(present, source);
  return (record) => {
    for (const key of Object.keys(record)) {
      present.add(`attributes.${key}`);
      if (Object.hasOwn(machineFields.shape, key)) present.add(key);
    }
    return foreignDraft(record, tells);
  };
}
