// What the agent must remember to recover from a kill at any point, with no help from the API server.
import { join } from 'node:path';
import * as z from 'zod';
import { openObject } from '../util/open-object.ts';
import { InputError } from '../util/problem.ts';
import type { Host } from './host/host.ts';

const FORMAT = 1;

/** Our part of the kubelet's configuration. Null is none at all: the node's original. */
const layerSchema = openObject({ revision: z.string(), text: z.string() }).nullable();
export type Layer = z.infer<typeof layerSchema>;

const outcomeSchema = openObject({
  id: z.string(),
  state: z.enum(['applied', 'failed']),
  reason: z.string().optional(),
  /** Why the kubelet had to be brought back under this same revision. */
  recovery: z.string().optional(),
});
export type Outcome = z.infer<typeof outcomeSchema>;

const attemptSchema = openObject({
  /** The pointer that it answers. */
  id: z.string(),
  target: layerSchema,
  /** What a failure goes back to. */
  fallback: layerSchema,
  phase: z.enum(['applying', 'soaking', 'rolling-back']),
  soakSeconds: z.number(),
  /** The CPU and memory managers' files that the next restart must not find. */
  staleCheckpoints: z.array(z.string()),
  /** What was wrong with the Node already, and so is not the target's fault. */
  troublesBefore: z.array(z.string()),
  /** How often an agent has found it unfinished. */
  interruptions: z.number(),
  /** Set when it only restores the last good layer. Its success leaves the reported outcome as it is. */
  isRepair: z.boolean().optional(),
  /** The kubelet's reason for exiting, where that called for the repair. */
  cause: z.string().optional(),
  /** Why it is being rolled back. */
  reason: z.string().optional(),
});
export type Attempt = z.infer<typeof attemptSchema>;

const launchSchema = openObject({
  args: z.array(z.string()),
  folder: z.string(),
  unit: z.string().optional(),
  /** The name of the process that it is a child of, or a part of. */
  parent: z.string().optional(),
  /** The flags that k3s passes on to it, which only the Node tells. */
  hiddenArgs: z.array(z.string()).optional(),
  logFile: z.string().optional(),
});
export type Launch = z.infer<typeof launchSchema>;

const mainFileSchema = openObject({
  path: z.string(),
  original: z.string(),
  /** The layers that the file may hold: the one written last, and the one before it. */
  layers: z.array(layerSchema),
});
export type MainFileRecord = z.infer<typeof mainFileSchema>;

const stateSchema = openObject({
  v: z.literal(FORMAT),
  /** The last layer that soaked. */
  good: layerSchema,
  /** The one before it. What a recovery has left of a revision is in no ConfigMap, and may be the way back. */
  previous: layerSchema.optional(),
  attempt: attemptSchema.optional(),
  outcome: outcomeSchema.optional(),
  /** How the kubelet was last seen to be started, for when it is down. */
  launch: launchSchema.optional(),
  mainFile: mainFileSchema.optional(),
});
export type AgentState = z.infer<typeof stateSchema>;

export class StateFile {
  readonly isNew: boolean;
  readonly #host: Host;
  readonly #path: string;
  #state: AgentState;

  constructor(host: Host, folder: string) {
    this.#host = host;
    this.#path = join(folder, 'state.json');
    const text = host.read(this.#path);
    this.isNew = text === undefined;
    this.#state = text === undefined ? { v: FORMAT, good: null } : parseState(text, this.#path);
  }

  get state(): Readonly<AgentState> {
    return this.#state;
  }

  save(change: Partial<AgentState>): void {
    const next = { ...this.#state, ...change };
    this.#host.write(this.#path, `${JSON.stringify(next, null, 2)}\n`);
    this.#state = next;
  }
}

function parseState(text: string, path: string): AgentState {
  let format = FORMAT;
  try {
    const json: unknown = JSON.parse(text);
    format = z.object({ v: z.number() }).parse(json).v;
    return stateSchema.parse(json);
  } catch {
    throw new InputError(
      format > FORMAT
        ? `${path} has format ${format}, and this agent reads format ${FORMAT}; run a newer agent`
        : `${path} is damaged; restore it, or delete it to start from the kubelet's files as they are`,
    );
  }
}
