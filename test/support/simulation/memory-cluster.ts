import { Readable } from 'node:stream';
import { KubeApi } from '../../../lib/kubernetes/api.ts';
import { RequestError } from '../../../lib/kubernetes/errors.ts';
import { mergePatch, NOW, wireNode } from '../planning.ts';
import { wirePod } from '../workloads.ts';

/**
 * Just enough of an API server to test what nodesync decides, and when. What the real one does with a request
 * is tested on the real one.
 */
export class MemoryCluster extends KubeApi {
  nodes = new Map();
  pods = [];
  daemonsets = [];
  poddisruptionbudgets = [];
  configmaps = [];
  events = [];
  /** Each as `METHOD path`, with a pod listing's field selector. */
  requests: string[] = [];
  /** Sees each request first. It may wait, or throw what the client would. `proceed` carries the request out. */
  intercept?: (request, proceed: () => unknown) => unknown;
  /** What a watch would send. An event's version is its place here, from 1. */
  #log = [];
  #everSeen = new Set();
  #oldestVersion = 0;
  readonly #clock;

  constructor(name, clock) {
    super(name, { server: 'https://127.0.0.1:1' });
    this.#clock = clock;
  }

  addNode(name, { age = 86_400_000, ...fields } = {}) {
    this.nodes.set(name, wireNode(name, { age: NOW - this.#clock.now() + age, ...structuredClone(fields) }));
    if (this.#everSeen.has(name)) this.nodes.get(name).metadata.uid += `-${this.#log.length}`;
    this.#note('ADDED', this.nodes.get(name));
  }

  deleteNode(name) {
    this.#note('DELETED', this.nodes.get(name));
    this.nodes.delete(name);
  }

  #note(type, { metadata, ...rest }) {
    const resourceVersion = String(this.#log.length + 1);
    this.#everSeen.add(metadata.name);
    this.#log.push({
      type,
      object: JSON.parse(JSON.stringify({ ...rest, metadata: { ...metadata, resourceVersion } })),
    });
  }

  /** As after a restart: a watch can start only from now on. */
  forgetChanges = () => (this.#oldestVersion = this.#log.length);

  override async stream({ path, query }) {
    const from = Number(query.resourceVersion);
    const expired = [{ type: 'ERROR', object: { code: 410, message: 'too old resource version' } }];
    const events = await this.#serve({ method: 'WATCH', path }, () =>
      from < this.#oldestVersion ? expired : this.#log.slice(from),
    );
    return Readable.from([events.map((event) => `${JSON.stringify(event)}\n`).join('')]);
  }

  /** One pod of the controller on each of these nodes. Undefined stands for a pending one. */
  addPods(owner, nodes, spec = {}) {
    const name = (index) => `${owner.split('/')[1]}-${this.pods.length + index}`;
    this.pods.push(...nodes.map((node, index) => wirePod(name(index), { node, owner, ...spec })));
  }

  edit(name, patch) {
    const node = this.nodes.get(name);
    mergePatch(node, patch);
    node.metadata.resourceVersion = String(Number(node.metadata.resourceVersion) + 1);
    this.#note('MODIFIED', node);
    return node;
  }

  setReady = (name, isReady) =>
    this.edit(name, { status: { conditions: [{ type: 'Ready', status: isReady ? 'True' : 'Unknown' }] } });
  labels = (name) => this.nodes.get(name).metadata.labels;
  annotation = (name, key) =>
    JSON.parse(this.nodes.get(name).metadata.annotations[`nodesync.io/${key}`] ?? 'null');
  where = (test) => [...this.nodes.values()].filter(test).map(({ metadata }) => metadata.name);
  withLabel = (key, value?) =>
    this.where(({ metadata: { labels } }) => key in labels && (value ?? labels[key]) === labels[key]);
  cordoned = () => this.where(({ spec }) => spec.unschedulable);
  tainted = () => this.where(({ spec }) => spec.taints?.length > 0);
  listings = () => this.requests.filter((request) => request === 'GET /api/v1/nodes').length;
  patches = () => this.requests.filter((request) => request.startsWith('PATCH'));

  override async request(request, schema) {
    return schema.parse(await this.#serve(request, () => this.#answer(request)));
  }

  override async requestLazily(request, schema) {
    const answer = await this.request(request, schema);
    return () => answer;
  }

  override async list(path, schema, query = {}) {
    const items = await this.#serve({ path, query }, () => this.#items(path.split('/').at(-1), query));
    return items.map((item) => schema.parse(item));
  }

  async #serve({ method = 'GET', ...request }, answer) {
    const node = /spec.nodeName=[^,]*/.exec(request.query?.fieldSelector ?? '');
    const limit = request.query?.limit === '1' ? '?limit=1' : '';
    this.requests.push(`${method} ${request.path}${node ? `?${node}` : limit}`);
    const proceed = () => JSON.parse(JSON.stringify(answer()));
    return (await this.intercept?.({ method, ...request }, proceed)) ?? proceed();
  }

  #items(resource, { fieldSelector = '' }) {
    if (resource === 'nodes') return [...this.nodes.values()];
    if (resource !== 'pods') return this[resource];
    const node = /spec.nodeName=([^,]*)/.exec(fieldSelector)?.[1];
    return this.pods.filter(({ spec }) => node === undefined || node === (spec.nodeName ?? ''));
  }

  #answer({ method = 'GET', path, query, body }) {
    const [last, parent] = path.split('/').reverse();
    if (parent === 'nodes') return this.#node(last, method, query, body);
    if (last === 'nodes') return { metadata: { resourceVersion: String(this.#log.length) } };
    if (last === 'eviction') this.pods = this.pods.filter(({ metadata }) => metadata.name !== parent);
    if (
      last === 'configmaps' &&
      !this.configmaps.some(({ metadata }) => metadata.name === body.metadata.name)
    )
      this.configmaps.push({
        ...body,
        metadata: { ...body.metadata, creationTimestamp: new Date(this.#clock.now()).toISOString() },
      });
    return { gitVersion: 'in memory', metadata: { uid: this.cluster } };
  }

  #node(name, method, query, body) {
    const node = this.nodes.get(name);
    if (!node) throw new RequestError(404, 'not found');
    if (method === 'GET') return node;
    if (body.metadata.resourceVersion !== node.metadata.resourceVersion)
      throw new RequestError(409, 'conflict');
    return query.dryRun ? node : this.edit(name, body);
  }
}
