// The output of `ansible-inventory --list`.
import { compareText, isRecord } from '../../../util/hash.ts';
import { enforce } from '../../../util/limits.ts';
import { entriesOf, isPresent, itemsOf, ownField, textOf, type Draft } from '../../draft.ts';
import { MAX_VALUES } from '../../files/limits.ts';
import type { SourceKind } from '../types.ts';

const IMPLICIT_GROUPS = new Set(['all', 'ungrouped']);
const FIELD_VARIABLES = ['cluster', 'state', 'pool', 'region', 'zone', 'rack'];
const ADDRESS_VARIABLES = ['ip', 'ip6', 'access_ip', 'ansible_host'];

/** Inventories hold passwords, which must not end up in a table or on a screen. */
const PRIVATE_VARIABLE =
  /^(ansible|vault)_|pass(word|wd|phrase)|secret|token|credential|(api|private|access)key|(^|_)(pass|pwd?|psk|keys?)(_|\d|$)/i;

const isPrivate = (name: string): boolean =>
  PRIVATE_VARIABLE.test(name.replace(/(?<=[a-z])(?=[A-Z])|[.-]/g, '_'));

const isAnsibleList = (document: unknown): boolean =>
  isRecord(ownField(ownField(document, '_meta'), 'hostvars'));

/** A hosts file in INI or YAML, whose ranges and variable folders only Ansible can resolve. */
function isRawAnsible(document: unknown): boolean {
  const isGroup = (group: unknown): boolean =>
    ['hosts', 'children'].some((key) => isRecord(ownField(group, key)));
  return entriesOf(document).some(([, group]) => isGroup(group));
}

const RAW_INI = /^\[[A-Za-z_][\w.-]*(:(children|vars))?\][ \t]*$|^\S+ +ansible_\w+=/m;

const CONVERT =
  'looks like an Ansible inventory; convert it first: ansible-inventory -i FILE --list > inventory.json';

const unwrap = (value: unknown): unknown => ownField(value, '__ansible_unsafe') ?? value;
const namesOf = (list: unknown): string[] => itemsOf(list).map(unwrap).map(textOf).filter(isPresent);

/** Lists of scalars are joined with commas. Maps, vaulted values among them, have no text. */
function variableText(value: unknown): string | undefined {
  return textOf(Array.isArray(value) ? namesOf(value).join(',') : unwrap(value));
}

/** Each host's groups, those that contain them included. */
function groupsByHost(groups: Map<string, unknown>): Map<string, Set<string>> {
  const byHost = new Map<string, Set<string>>();
  let steps = 0;
  for (const group of groups.keys()) {
    // A set grows while it is walked and holds each name once, so a cycle ends by itself.
    const family = new Set([group]);
    for (const name of family) {
      const definition = groups.get(name);
      const children = namesOf(ownField(definition, 'children'));
      const hosts = namesOf(ownField(definition, 'hosts') ?? definition);
      steps += children.length + hosts.length;
      enforce(MAX_VALUES, steps, 'group membership');
      for (const child of children) family.add(child);
      for (const host of hosts) byHost.set(host, (byHost.get(host) ?? new Set<string>()).add(group));
    }
  }
  return byHost;
}

function hostDraft(name: string, groups: Iterable<string>, variables: unknown): Draft {
  const text = (key: string): string | undefined => variableText(ownField(variables, key));
  const attributes = entriesOf(variables)
    .filter(([key]) => !isPrivate(key))
    .map(([key, value]) => [key, variableText(value)] as const)
    .filter(([, value]) => value !== undefined);
  const labels = entriesOf(ownField(variables, 'node_labels')).map(
    ([key, value]) => [key, unwrap(value)] as const,
  );
  return {
    name,
    ...Object.fromEntries(FIELD_VARIABLES.map((field) => [field, text(field)])),
    roles: [...groups].filter((group) => !IMPLICIT_GROUPS.has(group)).sort(compareText),
    addresses: [...new Set(ADDRESS_VARIABLES.map(text).filter(isPresent))],
    attributes: Object.fromEntries(attributes),
    labels: Object.fromEntries(labels),
  };
}

function hostsOf(document: unknown): { origin: unknown; draft: () => Draft }[] {
  const hostvars = new Map(entriesOf(ownField(ownField(document, '_meta'), 'hostvars')));
  const groups = groupsByHost(new Map(entriesOf(document).filter(([name]) => name !== '_meta')));
  return [...new Set([...groups.keys(), ...hostvars.keys()])].map((name) => {
    const variables = hostvars.get(name);
    return { origin: variables, draft: () => hostDraft(name, groups.get(name) ?? [], variables) };
  });
}

export const ansible: SourceKind = {
  fromFileDocument: (document) => (isAnsibleList(document) ? hostsOf(document) : undefined),
  adviceForText: (text) => (RAW_INI.test(text) ? CONVERT : undefined),
  adviceForDocument: (document) => (isRawAnsible(document) && !isAnsibleList(document) ? CONVERT : undefined),
};
