// Finds the facts that a Source's `fields` and `filter` read but its records have no column or field for.
// Those count as unknown, not as empty, so that an export with a missing column removes no label and no machine.
import type { Machine } from '../../model/api/machine.ts';
import type { SourceSpec } from '../../model/api/source.ts';
import { printable, someOf } from '../../util/text.ts';
import { ORIGIN, type Draft, type Remark, type Tells } from '../draft.ts';
import { caseMisses } from '../letter-case.ts';
import type { Listing } from '../listing.ts';
import { secretRemover } from '../secret-fields.ts';
import { mentions, targetsOf, type NoteInput, type Target } from './fields.ts';
import { filteredFacts } from './filter.ts';
import { compileInput, factAt, type Input } from './inputs.ts';

const MISSED_BY_CASE = "these do not pass the Source's filter, as case and spaces count";

/** A part of `fields` or of `filter`, and what it reads. */
interface Need extends Pick<Target, 'inputs' | 'takesAll'> {
  setting: string;
}

/** The inputs for lack of which a need is not met. One of several alternatives is enough. */
function unmet({ inputs, takesAll }: Omit<Need, 'setting'>, isLacking: (input: Input) => boolean): Input[] {
  const lacking = inputs.filter(isLacking);
  return takesAll || lacking.length === inputs.length ? lacking : [];
}

const cannotTell = (tells: Tells | undefined, { facts }: Input): boolean =>
  tells !== undefined && facts.some((fact) => tells(fact) === false);

const describeGap = ({ setting }: Need, lacking: Input[]): string =>
  printable(
    `no column or field tells ${lacking.map(({ text }) => text).join(' or ')}, which the Source's ${setting} needs`,
  );

export class Survey {
  readonly #source: SourceSpec;
  readonly #targets: Target[];
  readonly #fields: Need[];
  readonly #filter: Need[];
  readonly #caseMisses: (draft: Draft) => string[];
  /** What the filter reads and `fields` do not set. */
  readonly #unmapped: Input[] = [];
  /** By their text, the inputs that some record has a place for, and those that some record has a value for. */
  readonly #told = new Set<string>();
  readonly #filled = new Set<string>();
  /** A message for each need that some record has no column or field for. */
  readonly #gaps = new Map<Need, string>();
  readonly #remarks = new Map<string, Set<string>>();
  #records = 0;
  #counted = 0;

  constructor(source: SourceSpec) {
    this.#source = source;
    this.#caseMisses = caseMisses(source.filter);
    this.#targets = targetsOf(source);
    this.#fields = this.#targets.map((target) => ({ ...target, setting: `fields.${target.fact}` }));
    this.#filter = filteredFacts(source.filter).map(({ part, fact }) => {
      const target = this.#targets.find((one) => one.fact === fact);
      const inputs = target?.inputs ?? [compileInput(fact)];
      if (!target) this.#unmapped.push(...inputs);
      return { setting: `filter.${part}`, inputs, takesAll: target?.takesAll ?? false };
    });
  }

  readonly noteInput: NoteInput = ({ text, facts }, draft, { isThere, isFilled }) => {
    if (isFilled) this.#filled.add(text);
    if (isThere || facts.some((fact) => draft[ORIGIN]?.tells?.(fact))) this.#told.add(text);
  };

  readonly remark = ([text, field]: Remark): void => {
    this.#remarks.set(text, (this.#remarks.get(text) ?? new Set<string>()).add(field));
  };

  /** Takes a mapped record. Returns false if it fails the filter for lack of a fact that its form cannot tell. */
  noteRecord(draft: Draft, isCounted: boolean): boolean {
    const { tells, remarks } = draft[ORIGIN] ?? {};
    this.#records++;
    for (const input of this.#unmapped)
      this.noteInput(input, draft, { isThere: input.read(draft) !== undefined, isFilled: false });
    if (isCounted) {
      this.#counted++;
      remarks?.forEach(this.remark);
    } else for (const miss of this.#caseMisses(draft)) this.remark([MISSED_BY_CASE, miss]);
    let isMet = true;
    for (const need of isCounted ? this.#fields : this.#filter) {
      const lacking = unmet(need, (input) => cannotTell(tells, input));
      if (lacking.length === 0) continue;
      if (!this.#gaps.has(need)) this.#gaps.set(need, describeGap(need, lacking));
      isMet = false;
    }
    return isCounted || isMet;
  }

  /** The first missing column or field. A webhook goes by this, since it has only one record to look at. */
  get formGap(): string | undefined {
    return [...this.#gaps.values()][0];
  }

  /** Why the filter could not judge the records. */
  get filterGaps(): string[] {
    return this.#filter.flatMap((need) => this.#gapOf(need) ?? []);
  }

  readonly #isInNoRecord = ({ text }: Input): boolean => this.#records > 0 && !this.#told.has(text);

  #gapOf(need: Need): string | undefined {
    const lacking = unmet(need, this.#isInNoRecord);
    return this.#gaps.get(need) ?? (lacking.length > 0 ? describeGap(need, lacking) : undefined);
  }

  #mappingWarnings(need: Need): string[] {
    const gap = this.#gapOf(need);
    if (gap) return [`${gap}; it matches nothing, so no value is changed for it and no machine is pruned`];
    const empty = this.#records > 0 ? unmet(need, ({ text }) => !this.#filled.has(text)) : [];
    return empty.map(
      ({ text }) => `the Source's ${need.setting} matches nothing: no record has a plain value at ${text}`,
    );
  }

  #warnings(): string[] {
    const remarks = [...this.#remarks].flatMap(([text, fields]) => {
      const unread = [...fields].filter((field) => !mentions(this.#source, field));
      const shown = unread.map((field) => field.slice(0, 100));
      return shown.length > 0 ? [`${text}: ${someOf(shown, 8)}`] : [];
    });
    const isEmptied = this.#records > 0 && this.#counted === 0 && this.filterGaps.length === 0;
    return [
      ...(isEmptied ? ["no record passes the Source's filter"] : []),
      ...this.#fields.flatMap((need) => this.#mappingWarnings(need)),
      ...remarks,
    ].map(printable);
  }

  #isUntold(machine: Machine, fact: string, tells: Tells | undefined): boolean {
    const isOpen = (one: string): boolean => tells?.(one) === false || tells?.(one) === null;
    const isLacking = (input: Input): boolean => input.facts.some(isOpen) || this.#isInNoRecord(input);
    const sets = ({ fact: own }: Target): boolean =>
      own.endsWith('*') ? fact.startsWith(own.slice(0, -1)) : own === fact;
    // A whole map comes first, and a key that is named wins.
    const target = this.#targets.findLast(sets);
    if (target && unmet(target, isLacking).length > 0) return true;
    if (!target || target.fact.endsWith('*')) return isOpen(fact);
    return factAt(machine, fact) === undefined && target.inputs.some(({ facts }) => facts.some(isOpen));
  }

  /** Adds to a listing what its records lacked. `forms` has what each machine's record could tell, by id. */
  addGapsTo(listing: Listing, place: string, forms: ReadonlyMap<string, Tells> = new Map()): void {
    const isShort = this.#fields.some((need) => this.#gapOf(need));
    for (const gap of this.filterGaps) listing.rejected.push({ message: `${place}: ${gap}` });
    for (const warning of this.#warnings()) (listing.warnings ??= []).push(`${place}: ${warning}`);
    if (isShort || this.filterGaps.length > 0) listing.isPartial = true;
    if (!isShort && forms.size === 0) return;
    listing.isUntold = (machine, fact) => this.#isUntold(machine, fact, forms.get(machine.id));
    listing.withoutSecrets = secretRemover(this.#source);
  }
}
