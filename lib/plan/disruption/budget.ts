/** A wish to take one node out of service, for whatever reason. */
export interface DisruptionRequest {
  node: string;
  controlPlane: boolean;
  /** It runs no workloads yet, so taking it out costs nothing. */
  starting: boolean;
}

/** A number of nodes, or a percentage that rounds down to at least 1. */
export function nodesAllowed(limit: number | string, nodes: number): number {
  return typeof limit === 'number' ? limit : Math.max(1, Math.floor((parseInt(limit) * nodes) / 100));
}

/** Counts the nodes that are out of service, whatever the cause, and admits more while there is room. */
export class NodeBudget {
  readonly limit: number;
  readonly #out: Set<string>;
  readonly #controlPlanesOut: Set<string>;

  /** Quorum depends on every control-plane node, so `controlPlanesOut` may name nodes that `out` does not count. */
  constructor(limit: number, out: string[], controlPlanesOut: string[]) {
    this.limit = limit;
    this.#out = new Set(out);
    this.#controlPlanesOut = new Set(controlPlanesOut);
  }

  /** A node that is out already needs no room. A control-plane node goes only while all the others are available. */
  admit({ node, controlPlane, starting }: DisruptionRequest): boolean {
    const needsRoom = !starting && !this.#out.has(node);
    if (needsRoom && this.#out.size >= this.limit) return false;
    if (controlPlane && [...this.#controlPlanesOut].some((other) => other !== node)) return false;
    if (needsRoom) this.#out.add(node);
    if (controlPlane && !starting) this.#controlPlanesOut.add(node);
    return true;
  }
}
