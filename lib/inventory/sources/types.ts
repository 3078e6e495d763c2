import type { Config } from '../../model/api/config.ts';
import type { MachineEvent } from '../../model/api/event.ts';
import type { SourceSpec } from '../../model/api/source.ts';
import type { Admit } from '../admit.ts';
import type { Draft } from '../draft.ts';
import type { Row } from '../files/csv.ts';
import type { FileResult } from '../files/parsed.ts';
import type { Listing } from '../listing.ts';

/** The ways in which a kind of source delivers machines. Each returns undefined for input of another kind. */
export interface SourceKind {
  list?: (source: SourceSpec, context: PullContext, readFile: ReadFile) => Promise<Snapshot> | undefined;
  fromEvent?: (
    item: unknown,
    config: Config,
    webhookSource?: string,
  ) => Promise<Meaning> | Meaning | undefined;
  fromSavedEvent?: (record: Draft, source: SourceSpec, admit: Admit) => FileResult | undefined;
  fromFileRecord?: (record: Draft, source: SourceSpec, admit: Admit) => FileResult | undefined;
  /** For a document that holds many machines. `origin` is the map that gives each its line number. */
  fromFileDocument?: (document: unknown) => { origin: unknown; draft: () => Draft }[] | undefined;
  fromTable?: (header: Row, source: SourceSpec) => ((cells: string[]) => Draft) | undefined;
  /** What to do about a file's text, or a parsed document, that must be converted before it can be read. */
  adviceForText?: (text: string) => string | undefined;
  adviceForDocument?: (document: unknown) => string | undefined;
}

export type ReadFile = (bytes: Uint8Array, options: { name: string; source: SourceSpec }) => Listing;

/** What one item of a message means. An item of no interest has neither events nor a refusal. */
export interface Meaning {
  events: MachineEvent[];
  refusal?: string;
  /** A message to take up later, because the source's answer may be out of date. */
  again?: { body: string; delaySeconds: number };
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
