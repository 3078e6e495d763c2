import type { Config } from '../../model/api/config.ts';
import type { MachineEvent } from '../../model/api/event.ts';
import type { Format, SourceSpec } from '../../model/api/source.ts';
import type { Admit } from '../admit.ts';
import type { Draft, Remark } from '../draft.ts';
import type { Table } from '../files/csv.ts';
import type { FileResult, Identity } from '../files/parsed.ts';
import type { Listing } from '../listing.ts';

/** The ways in which a kind of source delivers machines. Each returns undefined for input of another kind. */
export interface SourceKind {
  /** The `--format` that leaves a file to this kind alone. */
  format?: Format;
  list?: (source: SourceSpec, context: PullContext, readFile: ReadFile) => Promise<Snapshot> | undefined;
  fromEvent?: (
    item: unknown,
    config: Config,
    webhookSource?: string,
  ) => Promise<Meaning> | Meaning | undefined;
  fromSavedEvent?: (record: Draft, source: SourceSpec, admit: Admit) => FileResult | undefined;
  fromFileRecord?: (record: Draft, source: SourceSpec, admit: Admit) => FileResult | undefined;
  /** For a document that holds many machines. `origin` is the map that gives each its line number. */
  fromFileDocument?: (document: unknown, source: SourceSpec) => DocumentRecord[] | undefined;
  /** Names a JSON or YAML file, from the records or documents that this kind took. */
  identify?: (taken: unknown[], source: SourceSpec) => Identity;
  fromTable?: (
    table: Table,
    source: SourceSpec,
  ) => (Identity & { read: (cells: string[]) => Draft }) | undefined;
  /** What to do about a file's text, or a parsed document, that must be converted before it can be read. */
  adviceForText?: (text: string) => string | undefined;
  adviceForDocument?: (document: unknown) => string | undefined;
}

export interface DocumentRecord {
  origin: unknown;
  draft: () => Draft;
  gone?: boolean;
}

export type ReadFile = (bytes: Uint8Array, options: { name: string; source: SourceSpec }) => Promise<Listing>;

/** What one item of a message means. An item of no interest has neither events nor a refusal. */
export interface Meaning {
  events: MachineEvent[];
  refusal?: string;
  /** A message to take up later, because the source's answer may be out of date. */
  again?: { body: string; delaySeconds: number };
  /** A source to read again, since the item changes machines that it does not hold. */
  pull?: string;
  remarks?: Remark[];
}

export interface PullContext {
  readSecret: (id: string) => Promise<string>;
  signal: AbortSignal;
}

/** A complete reading of a source. */
export interface Snapshot {
  listing: Listing;
  /** RFC 3339. Any change that the listing may have missed sorts after it. */
  startedAt: string;
  /** Of ids that the listing lacks, those that are really gone or no longer count. */
  confirmGone: (ids: string[]) => Promise<string[]>;
}
