export interface Step {
  description: string;
  run: () => Promise<unknown>;
}

/** What joining or leaving will do. It is worked out before anything changes, so a dry run shows what a real one does. */
export interface Procedure {
  steps: Step[];
  /** What is left as it is, and what the operator must still see to. */
  notes: string[];
}

export const steps = (...some: Step[]): Procedure => ({ steps: some, notes: [] });
export const onlyNote = (note: string): Procedure => ({ steps: [], notes: [note] });

export const inOrder = (...parts: Procedure[]): Procedure => ({
  steps: parts.flatMap((part) => part.steps),
  notes: parts.flatMap((part) => part.notes),
});
